"""`api.thin`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prodwheels import arguments
from prodwheels.api._call import Succeeded, api_call, as_printed
from prodwheels.api._recipes import parts_of
from prodwheels.archive import DamagedArchive, find_wheels
from prodwheels.arguments import Paths, StrPath, Targets
from prodwheels.check import Demands
from prodwheels.check.run import check_reports
from prodwheels.errors import InputError
from prodwheels.progress import Progress
from prodwheels.scan import WheelReport, scan_wheels
from prodwheels.targets import Target
from prodwheels.thin import ThinReport, require_thinnable, thin_wheels
from prodwheels.wheelset.findings import group_findings

_GAPS = ("missing-target", "partial-target", "missing-part")


@dataclass(frozen=True)
class ThinResult(ThinReport, Succeeded):
    def to_json(self) -> dict[str, Any]:
        return as_printed(super().to_json())


def thin(
    wheels: Paths,
    *,
    targets: Targets,
    output_dir: StrPath,
    recipe_dir: Paths | None = None,
    progress: Progress | None = None,
) -> ThinResult:
    """Write the same wheels with only the GPU code that the targets run."""
    with api_call(progress) as reporter:
        gpus = [target for target in arguments.read_targets(targets) if target.is_gpu]
        if not gpus:
            raise InputError("--targets names no GPU", "Give some, as in sm_90 or gfx942.")
        if not (paths := find_wheels(arguments.paths(wheels))):
            raise InputError("there is nothing to thin", "Give wheels, or folders of them.")
        demands = Demands(parts=parts_of(arguments.paths(recipe_dir)))
        reports = []
        for scanned in scan_wheels(paths, parts=demands.parts):
            if isinstance(scanned, DamagedArchive):
                raise scanned
            reports.append(scanned)
        require_thinnable(reports, gpus)
        gaps = _gaps(reports, gpus, demands)
        report = thin_wheels(reports, gpus, Path(output_dir), reporter.status)
        warnings = (*gaps, *report.warnings)
        for warning in warnings:
            reporter.warning(warning)
        return ThinResult(report.targets, report.wheels, warnings)


def _gaps(reports: Sequence[WheelReport], gpus: Sequence[Target], demands: Demands) -> list[str]:
    """Refuse the targets that `check` would refuse, and return its warnings about the rest.

    These are told now, since thinning removes the code that shows them.
    """
    report = check_reports(
        reports, targets=gpus, rules={}, allow_external=(), budgets={}, demands=demands
    )
    entries = group_findings(finding for finding in report.findings if finding.code in _GAPS)
    if errors := [entry for entry in entries if entry.severity == "error"]:
        or_ptx = " or its +PTX" if any(gpu.needs_ptx for gpu in gpus) else ""
        raise InputError(
            f"the wheels do not serve every target: {errors[0].where}: {errors[0].text}",
            f"Drop that target{or_ptx}, or add the wheel that has its kernels. "
            "`prodwheels check --targets` shows every gap.",
        )
    return [f"{entry.where}: {entry.text}" for entry in entries]
