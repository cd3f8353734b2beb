"""What a check reports."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

Code = Literal[
    "missing-library",
    "unreachable-library",
    "builder-path",
    "missing-symbol",
    "duplicate-library",
    "symbol-clash",
    "dlopen-name",
    "path-collision",
    "missing-target",
    "partial-target",
    "missing-part",
    "unrequested-target",
    "missing-feature",
    "unresolved-requirement",
    "platform-tag",
    "exec-stack",
    "damaged-elf",
    "damaged-archive",
    "size-budget",
    "unchecked",
]
CODES: tuple[Code, ...] = get_args(Code)
Severity = Literal["error", "warning"]

_LISTED = 4


@dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    wheel: str  # Its file name; empty if the finding is about the whole set.
    file: str  # In the wheel; empty if the finding is about the whole wheel.
    message: str
    fix: str


@dataclass(frozen=True)
class Cover:
    """How one library or folder of kernel data serves one target."""

    status: Literal["full", "partial", "none"]
    code: tuple[str, ...]  # The kinds of code that run on the target.


@dataclass(frozen=True)
class Coverage:
    wheel: str
    file: str
    targets: Mapping[str, Cover]


@dataclass(frozen=True)
class CheckReport:
    wheels: tuple[str, ...]
    findings: tuple[Finding, ...]  # Errors first.
    coverage: tuple[Coverage, ...]

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "wheels": list(self.wheels),
            "findings": [asdict(finding) for finding in self.findings],
            "coverage": [asdict(row) for row in self.coverage],
        }


def error_if(condition: bool) -> Severity:
    return "error" if condition else "warning"


def listing(names: Iterable[object], limit: int = _LISTED) -> str:
    """The first few names, and how many more there are."""
    distinct = list(dict.fromkeys(map(str, names)))
    more = len(distinct) - limit
    return ", ".join(distinct) if more <= 1 else f"{', '.join(distinct[:limit])} and {more} more"
