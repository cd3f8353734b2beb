"""The gate: a set is published only if every stage before has passed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from prodwheels.check import CheckReport, Finding, check_wheels
from prodwheels.diff import Change, Summary, compare, summarize
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.files import sha256_file
from prodwheels.index import Index
from prodwheels.nightly.admission import described, refuse_rehearsals
from prodwheels.nightly.grid import target_rows
from prodwheels.nightly.history import GoodNight, History
from prodwheels.nightly.record import BuildRecord, Night, Outcome, Stage
from prodwheels.nightly.report import write_reports
from prodwheels.nightly.tonight import Tonight
from prodwheels.process.redact import redacted
from prodwheels.smoke import Results, SmokeOptions, Verdict, judge, merge, smoke_wheels
from prodwheels.targets import by_backend

_FILE_CHANGES_KEPT = 15
_VERSIONED = (".dist-info/METADATA", ".dist-info/RECORD")


def smoke(tonight: Tonight) -> Results:
    """Test tonight's wheels on this machine, and leave the results for the gate."""
    config = tonight.config
    if not tonight.wheels():
        raise InputError(f"there is no wheel in {tonight.wheels_dir}", "Run the build step first.")
    options = SmokeOptions(
        targets=config.targets,
        installers=config.gate.installers,
        python=tonight.python,
        recipes=tonight.recipes,
        recipe_dirs=tonight.recipe_dirs,
        timeout=config.gate.timeout,
        work_dir=tonight.path(config.work_dir) if config.work_dir else None,
        status=tonight.status,
    )
    results = smoke_wheels(tonight.wheels(), options)
    # Named by the GPUs that ran: runners' files can share a folder, and a rerun replaces its own.
    checks = (check for install in results.installs for check in install.checks)
    tried = sorted({check.target for check in checks if check.status != "not tested"})
    results.write(tonight.results_dir / f"{'-'.join(tried)}.json")
    return results


def gate(tonight: Tonight) -> Night:
    """Judge what is in tonight's folder, publish it if it is fit, and report either way."""
    warnings: list[str] = []
    history = History(tonight.history, tonight.name, warnings.append)
    past = history.recent()
    run = _Gate(tonight, tonight.wheels(), history.last_good(), warnings)
    stages = [run.build()]
    for name, stage in (("check", run.check), ("compare", run.compare), ("smoke", run.smoke)):
        tonight.status(f"{name} ...")
        try:
            stages.append(stage() if run.wheels else _stage(name, status="not run"))
        except ProdwheelsError as error:
            stages.append(_stage(name, [f"{error.message}\n{error.hint}"]))
    stages.append(run.publish(stages))
    night = Night.model_validate(redacted(run.night(stages).model_dump(by_alias=True), os.environ))
    write_reports(night, past, tonight.folder)
    history.add(night, run.summary, run.results)
    return night


def _stage(name: str, problems: Sequence[str] = (), note: str = "", status: str = "") -> Stage:
    status = status or ("failed" if problems else "passed")
    return Stage.model_validate(
        {"name": name, "status": status, "note": note, "problems": problems}
    )


@dataclass
class _Gate:
    tonight: Tonight
    wheels: list[Path]
    last_good: GoodNight | None
    warnings: list[str]
    builds: list[BuildRecord] = field(default_factory=list)
    report: CheckReport | None = None
    summary: Summary | None = None
    changes: Sequence[Change] = ()
    results: Results | None = None
    verdict: Verdict | None = None

    def build(self) -> Stage:
        self.builds = list(map(BuildRecord.read, sorted(self.tonight.builds_dir.glob("*.json"))))
        present = {wheel.name for wheel in self.wheels}
        problems = [build.error for build in self.builds if build.error]
        problems += [
            f"{wheel} was built, but is not in {self.tonight.wheels_dir}"
            for build in self.builds
            for wheel in build.wheels
            if wheel not in present
        ]
        if not self.wheels and not problems:
            problems = [f"there is no wheel in {self.tonight.wheels_dir}"]
        if not self.builds and not problems:
            return _stage("build", note="the wheels were built elsewhere", status="not run")
        return _stage("build", problems, ", ".join(build.backend for build in self.builds))

    def check(self) -> Stage:
        config = self.tonight.config
        self.report = check_wheels(
            self.wheels,
            targets=[target for target in config.targets if target.backend != "cpu"],
            require=config.gate.require,
            allow_external=config.gate.allow_external,
            evidence=self.tonight.evidence(),
            waive=config.gate.waive,
        )
        errors = [described(f) for f in self.report.findings if f.severity == "error"]
        others = len(self.report.findings) - len(errors)
        return _stage("check", errors, f"errors: {len(errors)}, warnings: {others}")

    def compare(self) -> Stage:
        self.summary = summarize(self.wheels, evidence=self.tonight.evidence())
        if not self.last_good:
            return _stage("compare", note="no good night yet", status="not run")
        self.changes = _worth_reading(compare(self.last_good.summary, self.summary).changes)
        note = f"changes since {self.last_good.night.name}: {len(self.changes)}"
        return _stage("compare", note=note)

    def smoke(self) -> Stage:
        tonight, config = self.tonight, self.tonight.config
        digests = {wheel.name: sha256_file(wheel) for wheel in self.wheels}
        runs = list(self._runs_of(digests))
        if _untested(digests, runs):
            runs.append(smoke(tonight))
        self.results = merge(runs)
        self.verdict = judge(
            self.results,
            required=config.gate.require_gpu_pass,
            skips=tonight.skips(),
            baseline=self.last_good.results if self.last_good else None,
        )
        self.warnings += self.verdict.warnings
        absent = by_backend(config.targets).keys() - {i.backend for i in self.results.installs}
        problems = [
            *self.verdict.problems,
            *(f"the set has no wheel for {backend}" for backend in sorted(absent)),
            *(f"{wheel} was never installed" for wheel in _untested(digests, runs)),
        ]
        checks = [check.status for install in self.verdict.installs for check in install.checks]
        note = ", ".join(f"{checks.count(status)} {status}" for status in dict.fromkeys(checks))
        return _stage("smoke", problems, note)

    def _runs_of(self, digests: dict[str, str]) -> Iterator[Results]:
        for file in sorted(self.tonight.results_dir.glob("*.json")):
            installs = Results.read(file).installs
            ours = tuple(i for i in installs if i.wheels.items() <= digests.items())
            if len(ours) < len(installs):
                self.warnings.append(f"{file.name} has results for other wheels; they do not count")
            yield Results(installs=ours)

    def publish(self, earlier: Sequence[Stage]) -> Stage:
        settings = self.tonight.config.publish
        if failed := [stage.name for stage in earlier if stage.status == "failed"]:
            return _stage("publish", note=f"{failed[0]} failed", status="not run")
        if settings is None:
            return _stage("publish", note="no index is set", status="not run")
        try:
            if not settings.allow_quick:
                refuse_rehearsals(self.wheels, "set allow-quick under [publish]")
            added = Index(self.tonight.path(settings.index)).add(
                self.wheels, name=self.tonight.name, staged=settings.stage, keep=settings.keep
            )
        except ProdwheelsError as error:
            return _stage("publish", [f"{error.message}\n{error.hint}"])
        except OSError as error:
            return _stage("publish", [f"cannot write to the index: {error}"])
        return _stage("publish", note=added.status)

    def night(self, stages: Sequence[Stage]) -> Night:
        config, findings = self.tonight.config, self.report.findings if self.report else ()
        outcome: Outcome = "passed"
        if any(stage.status == "failed" for stage in stages):
            outcome = "stopped"
        elif stages[-1].status == "passed":
            outcome = "staged" if stages[-1].note == "staged" else "released"
        files = sorted((c for c in self.changes if c.kind == "file"), key=lambda c: -abs(c.size))
        return Night(
            name=self.tonight.name,
            finished=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
            recipes=config.recipes,
            outcome=outcome,
            stages=tuple(stages),
            targets=target_rows(config, self.builds, self.report, self.summary, self.verdict),
            wheels={wheel.name: wheel.stat().st_size for wheel in self.wheels},
            build_seconds=sum(build.seconds for build in self.builds) if self.builds else None,
            findings=findings,
            new_findings=self._new(findings),
            last_good=self.last_good.night.name if self.last_good else None,
            changes=(*(c for c in self.changes if c.kind != "file"), *files[:_FILE_CHANGES_KEPT]),
            changes_left_out=len(files[_FILE_CHANGES_KEPT:]),
            smoke=self.verdict,
            warnings=tuple(dict.fromkeys(self.warnings)),
        )

    def _new(self, findings: Sequence[Finding]) -> tuple[Finding, ...]:
        if not self.last_good:
            return ()
        good = self.last_good.night
        known = {_identity(finding, good.name) for finding in good.findings}
        return tuple(f for f in findings if _identity(f, self.tonight.name) not in known)


def _worth_reading(changes: Sequence[Change]) -> list[Change]:
    """Without what the version alone changes, and with no library listed again as a file."""
    libraries = {(c.wheel, c.name) for c in changes if c.kind == "library"}
    return [
        change
        for change in changes
        if change.kind != "file"
        or not (change.name.endswith(_VERSIONED) or (change.wheel, change.name) in libraries)
    ]


def _untested(digests: dict[str, str], runs: Sequence[Results]) -> list[str]:
    tested = {wheel for run in runs for install in run.installs for wheel in install.wheels}
    return sorted(digests.keys() - tested)


def _identity(finding: Finding, night: str) -> tuple[str, ...]:
    """A finding, less the version that changes every night."""
    distribution, message = finding.wheel.partition("-")[0], finding.message.replace(night, "")
    return finding.code, finding.severity, distribution, finding.file, message
