"""A cap on what reading a file may cost, in proportion to its size.

Limits on each table are not enough: a small wheel can hold thousands of tables that each keep
within them. Costs are in bytes of memory, or in as much time as filling those would take.
"""

from threading import Lock

from prodwheels.errors import InputError

_FREE = 64 << 20
_FOR_EACH_STORED_BYTE = 32


class TooCostly(InputError):
    def __init__(self) -> None:
        super().__init__(
            "it unpacks to far more headers, symbols or GPU code than a real file of its size",
            "It looks like a decompression bomb. Download or build it again.",
        )


class ParseBudget:
    """One for a whole wheel, or for a bare file. Threads may share it."""

    def __init__(self, stored_bytes: int) -> None:
        self.left = _FREE + _FOR_EACH_STORED_BYTE * stored_bytes
        self._lock = Lock()

    def spend(self, cost: int) -> None:
        with self._lock:
            self.left -= cost
            if self.left < 0:
                raise TooCostly
