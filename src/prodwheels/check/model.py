"""What a check reports."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from prodwheels.wheelset.coverage import Cover
from prodwheels.wheelset.findings import Finding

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
    "uneven-requirements",
    "incompatible-wheels",
    "python-tag",
    "numpy-abi",
    "platform-tag",
    "static-tls",
    "exported-runtime",
    "bundled-driver",
    "not-executable",
    "exec-stack",
    "damaged-elf",
    "damaged-archive",
    "size-budget",
    "unchecked",
]
CODES: tuple[Code, ...] = get_args(Code)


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
