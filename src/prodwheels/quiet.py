"""Silencing the warnings that Python itself gives about other people's code."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    """Ignore warnings in a short block.

    The filters are the whole process's. Without the lock, two threads would restore them out of
    order, and leave every warning ignored for good.
    """
    with _LOCK, warnings.catch_warnings(action="ignore"):
        yield
