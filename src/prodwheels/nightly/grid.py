"""Target by feature: what the binaries hold for each target, and how it did in the smoke tests."""

from collections.abc import Sequence

from packaging.utils import parse_wheel_filename

from prodwheels.check import CheckReport
from prodwheels.diff import Summary
from prodwheels.nightly.config import Config
from prodwheels.nightly.record import BuildRecord, Cell, PlannedFeature, TargetRow
from prodwheels.smoke import Install, Status, Verdict
from prodwheels.targets import Target, parse_targets

_GPU_CODE = "GPU code"
_WORST_FIRST: tuple[Status, ...] = ("failed", "not tested", "passed")


def target_rows(
    config: Config,
    builds: Sequence[BuildRecord],
    report: CheckReport | None,
    summary: Summary | None,
    verdict: Verdict | None,
) -> tuple[TargetRow, ...]:
    names = {feature.name for build in builds for feature in build.features}
    names.update(config.gate.require, *(w.features for w in (summary.wheels if summary else ())))
    required = {target.base for target in config.gate.require_gpu_pass}
    rows = []
    for target in config.targets:
        installs = [i for i in (verdict.installs if verdict else ()) if i.backend == target.backend]
        planned = [f for b in builds if b.backend == target.backend for f in b.features]
        held = _features_held(installs, summary) if summary and installs else None
        cells = {name: _feature(name, target, planned, held) for name in sorted(names)}
        status, note = _smoke(target, installs, verdict)
        rows.append(
            TargetRow(
                target=str(target),
                features={_GPU_CODE: _code(target, report), **cells},
                smoke=status,
                smoke_note=note,
                required=target.base in required,
            )
        )
    return tuple(rows)


def _features_held(installs: Sequence[Install], summary: Summary) -> set[str]:
    files = (parse_wheel_filename(file) for install in installs for file in install.wheels)
    releases = {(str(name), str(version)) for name, version, *_ in files}
    wheels = (wheel for wheel in summary.wheels if (wheel.name, wheel.version) in releases)
    return {feature for wheel in wheels for feature in wheel.features}


def _feature(
    name: str, target: Target, planned: Sequence[PlannedFeature], held: set[str] | None
) -> Cell:
    plans = [feature for feature in planned if feature.name == name]
    texts = [text for plan in plans for text in plan.targets]
    if plans and target.base not in {t.base for t in (parse_targets(texts) if texts else ())}:
        return Cell(state="off", reason=plans[0].reason)
    if held is None:
        return Cell(state="unknown", reason="no wheel for this target could be read")
    if name in held:
        return Cell(state="built")
    return Cell(state="missing" if plans else "off", reason="the binaries do not hold it")


def _code(target: Target, report: CheckReport | None) -> Cell:
    if not target.is_gpu:
        return Cell(state="off")
    if report is None:
        return Cell(state="unknown", reason="no wheel for this target could be read")
    covers = [
        (row.file, cover.status)
        for row in report.coverage
        for name, cover in row.targets.items()
        if name in (str(target), target.base)
    ]
    lacking = [file for file, status in covers if status != "full"]
    if covers and not lacking:
        return Cell(state="built")
    some = any(status != "none" for _, status in covers)
    reason = f"lacking in {', '.join(lacking)}" if lacking else "no binary holds any"
    return Cell(state="partly" if some else "missing", reason=reason)


def _smoke(
    target: Target, installs: Sequence[Install], verdict: Verdict | None
) -> tuple[Status, str]:
    names = {install.name for install in installs}
    results = verdict.targets if verdict else ()
    own = [result for result in results if result.install in names and result.target == target.base]
    if not own:
        return "not tested", "there was nothing to test"
    worst = min(own, key=lambda result: _WORST_FIRST.index(result.status))
    return worst.status, worst.reason or ", ".join(f"{n} {s}" for s, n in worst.counts.items())
