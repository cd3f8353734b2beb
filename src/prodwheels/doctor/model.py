"""What the doctor finds."""

from dataclasses import asdict, dataclass, field
from typing import Any

from prodwheels.doctor.trace import Outcome
from prodwheels.wheelset.findings import Finding


@dataclass(frozen=True)
class Winner:
    """The copy of a library that the process got."""

    name: str
    path: str
    distribution: str | None
    why: str
    other_copies: tuple[str, ...]


@dataclass(frozen=True)
class ModuleReport:
    module: str
    outcome: Outcome
    output: str
    libraries: tuple[Winner, ...]
    problems: tuple[Finding, ...]


@dataclass(frozen=True)
class Diagnosis:
    python: str
    python_version: str
    glibc: str
    gpus: tuple[str, ...]
    environment: dict[str, str]
    distributions: dict[str, str]
    modules: tuple[ModuleReport, ...]
    drivers: dict[str, str] = field(default_factory=dict)  # Each vendor's version, where known.

    @property
    def ok(self) -> bool:
        return not any(p.severity == "error" for report in self.modules for p in report.problems)

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}
