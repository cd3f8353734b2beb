"""What a night leaves behind. Every report is made from these values alone."""

from typing import Literal

from pydantic import BaseModel

from prodwheels.check import Finding
from prodwheels.diff import Change
from prodwheels.smoke import Check, Install, Verdict
from prodwheels.smoke.stored import Stored
from prodwheels.targets import Backend

Outcome = Literal["released", "staged", "passed", "stopped"]


class PlannedFeature(BaseModel, frozen=True):
    name: str
    targets: tuple[str, ...]
    reason: str


class BuildRecord(Stored, frozen=True):
    """One variant's build."""

    backend: Backend
    seconds: float
    error: str = ""
    features: tuple[PlannedFeature, ...] = ()
    wheels: tuple[str, ...] = ()


class Stage(BaseModel, frozen=True):
    name: Literal["build", "check", "compare", "smoke", "publish"]
    status: Literal["passed", "failed", "not run"]
    note: str = ""
    problems: tuple[str, ...] = ()


class Cell(BaseModel, frozen=True):
    state: Literal["built", "partly", "missing", "off", "unknown"]
    reason: str = ""


class TargetRow(BaseModel, frozen=True):
    target: str
    features: dict[str, Cell]
    smoke: Literal["passed", "failed", "not tested"]
    smoke_note: str
    required: bool


class Night(Stored, frozen=True):
    name: str
    finished: str
    recipes: tuple[str, ...]
    outcome: Outcome
    stages: tuple[Stage, ...]
    targets: tuple[TargetRow, ...]
    wheels: dict[str, int]  # Bytes.
    build_seconds: float | None
    findings: tuple[Finding, ...]
    new_findings: tuple[Finding, ...]
    last_good: str | None
    changes: tuple[Change, ...]
    changes_left_out: int
    smoke: Verdict | None
    warnings: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return self.outcome != "stopped"

    @property
    def headline(self) -> str:
        return {
            "released": "Published",
            "staged": "Staged, and waiting to be promoted",
            "passed": "Passed, with no index to publish to",
            "stopped": "Stopped: nothing was published",
        }[self.outcome]

    @property
    def failed_checks(self) -> dict[str, tuple[Install, Check]]:
        """By the problem that tells of each."""
        return {
            install.failure(check): (install, check)
            for install in (self.smoke.installs if self.smoke else ())
            for check in install.checks
            if check.status == "failed"
        }

    @property
    def notable_changes(self) -> list[Change]:
        """What may explain a failure. A lost dependency is mostly an effect, so it comes last."""
        changes = (c for c in self.changes if c.kind not in ("file", "requirement"))
        return sorted(changes, key=lambda c: (c.kind, c.change) == ("dependency", "lost"))

    @property
    def untested(self) -> list[str]:
        return [row.target for row in self.targets if row.smoke == "not tested"]
