"""What a command found wrong, and how to fix it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]

_LISTED = 4


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    wheel: str  # Its file name; empty if the finding is not about one wheel.
    file: str  # In the wheel; empty if the finding is not about one file.
    message: str
    fix: str
    # The message without its place, where one cause can show in many files: "libx.so.1 is in no
    # wheel of the set". Findings with one code, severity and cause are shown as one entry.
    cause: str = ""

    @classmethod
    def general(cls, code: str, severity: Severity, message: str, fix: str) -> "Finding":
        """A finding about a machine, an environment or a whole set."""
        return cls(code, severity, "", "", message, fix)

    @property
    def line(self) -> str:
        """The code, the place and the message, on one line."""
        return ": ".join(filter(None, (self.code, self.wheel, self.file, self.message)))


def error_if(condition: bool) -> Severity:
    return "error" if condition else "warning"


def listing(names: Iterable[object], limit: int = _LISTED) -> str:
    """The first few names, and how many more there are."""
    distinct = list(dict.fromkeys(map(str, names)))
    more = len(distinct) - limit
    return ", ".join(distinct) if more <= 1 else f"{', '.join(distinct[:limit])} and {more} more"
