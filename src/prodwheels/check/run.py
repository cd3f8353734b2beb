"""Scanning a set, and putting every check to each of its installs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from prodwheels.archive import DamagedArchive
from prodwheels.check import promises
from prodwheels.check.against import Boundary
from prodwheels.check.compatibility import check_compatibility, check_even_requirements
from prodwheels.check.demands import Demands
from prodwheels.check.devices import check_device_wheels
from prodwheels.check.driver import check_bundled_drivers
from prodwheels.check.duplicates import check_duplicates, check_paths
from prodwheels.check.glibc_libraries import check_glibc_libraries
from prodwheels.check.imports import ImportSimulation
from prodwheels.check.install import Install
from prodwheels.check.libraries import check_libraries
from prodwheels.check.machines import check_machines
from prodwheels.check.model import CODES, CheckReport, Coverage
from prodwheels.check.numpy_abi import check_numpy_abi
from prodwheels.check.python_tags import check_python_tags
from prodwheels.check.requirements import check_requirements
from prodwheels.check.scripts import check_scripts
from prodwheels.check.shipped_files import check_build_files, check_programs
from prodwheels.check.static_tls import check_static_tls
from prodwheels.check.symbols import check_symbols
from prodwheels.check.tags import check_tags
from prodwheels.check.targets import TargetCheck
from prodwheels.check.unread import announce_sdists, check_other_systems
from prodwheels.check.usage import OpenedByUsers
from prodwheels.check.wheel import REPACK, check_wheel
from prodwheels.errors import refuse_unknown
from prodwheels.scan import Rules, WheelReport, bundled_evidence, scan_wheels
from prodwheels.scan.reuse import Question
from prodwheels.scan.sdist import Sdist, scan_sdist
from prodwheels.scan.wheel import scanned_wheels
from prodwheels.targets import Target
from prodwheels.wheelset.findings import Finding
from prodwheels.wheelset.grouping import group_installs, index_by_name, with_others
from prodwheels.wheelset.requirements import requirements_of

# Gives the wheels that users get elsewhere, for one install of a set.
AgainstFinder = Callable[[Sequence[WheelReport]], Sequence[Path]]


def check_wheels(
    wheels: Sequence[Path],
    *,
    sdists: Sequence[Path] = (),
    targets: Sequence[Target] = (),
    require: Sequence[str] = (),
    allow_external: Sequence[str] = (),
    evidence: Rules | None = None,
    budgets: Mapping[str, int] | None = None,
    waive: Sequence[str] = (),
    demands: Demands | None = None,
    against: Sequence[Path] | AgainstFinder = (),
) -> CheckReport:
    """Prove a set of wheels without running anything in it.

    `evidence` defaults to that of the bundled recipes. `budgets` maps a glob to bytes. Each of
    `waive` is CODE or CODE:GLOB, and turns the errors that it matches into warnings. Of
    `sdists`, only the requirements are read. The wheels of `against` supply libraries and meet
    requirements, and their faults count only where the set's own wheels meet them.
    """
    if require and evidence is None:
        evidence = bundled_evidence()
    refuse_unknown("feature", require, evidence or ())
    validate_waivers(waive)
    rules = {feature: evidence[feature] for feature in require} if evidence else {}
    demands = replace(demands or Demands(), required_features=require)
    sources = [scan_sdist(path) for path in sdists]
    others: dict[Path, WheelReport] = {}

    def others_for(install: Sequence[WheelReport]) -> list[WheelReport]:
        paths = against(install) if callable(against) else against
        new = [path for path in dict.fromkeys(paths) if path not in others]
        for found in scan_wheels(new, parts=demands.parts) if new else ():
            if isinstance(found, DamagedArchive):
                raise found
            others[found.path] = found
        return [others[path] for path in paths]

    with scanned_wheels(wheels, Question(rules, True, demands.parts)) as scanned:
        built = [found for found in scanned if isinstance(found, WheelReport)]
        report = check_reports(
            [*built, *_standing_in(sources, built)],
            targets=targets,
            rules=rules,
            allow_external=allow_external,
            budgets=budgets or {},
            demands=demands,
            others_for=others_for,
        )
    unreadable = [
        Finding(
            "damaged-archive", "error", e.path.name, e.problem.member, e.problem.message, REPACK
        )
        for e in scanned
        if isinstance(e, DamagedArchive)
    ]
    # What a build may yet change is not certain.
    unsure = {sdist.path.name for sdist in sources if not sdist.is_static}
    found = [replace(f, severity="warning") if f.wheel in unsure else f for f in report.findings]
    findings = (_waived(f, waive) for f in (*unreadable, *found, *announce_sdists(sources)))
    return CheckReport(tuple(path.name for path in wheels), _in_order(findings), report.coverage)


def _standing_in(sdists: Sequence[Sdist], wheels: Sequence[WheelReport]) -> list[WheelReport]:
    """The metadata of the sdists that pip would build, as the set has no wheel of theirs."""
    built = {(wheel.name, wheel.version.public) for wheel in wheels}
    described = (sdist.metadata for sdist in sdists)
    return [one for one in described if one and (one.name, one.version.public) not in built]


def validate_waivers(waivers: Iterable[str], origin: str = "") -> None:
    """Raise InputError, which starts with `origin`, for a waiver of a code that does not exist."""
    refuse_unknown("finding code", (waiver.partition(":")[0] for waiver in waivers), CODES, origin)


def check_reports(
    wheels: Sequence[WheelReport],
    *,
    targets: Sequence[Target],
    rules: Rules,
    allow_external: Sequence[str],
    budgets: Mapping[str, int],
    demands: Demands,
    others_for: Callable[[Sequence[WheelReport]], Sequence[WheelReport]] = lambda install: (),
) -> CheckReport:
    findings = [finding for wheel in wheels for finding in check_wheel(wheel)]
    for wheel in wheels:
        findings += (*check_programs(wheel), *check_scripts(wheel), *check_build_files(wheel))
        findings += (_invalid_requirement(wheel, line) for line in requirements_of(wheel).invalid)
    by_name = index_by_name(wheels)
    findings += (*check_compatibility(by_name), *check_even_requirements(by_name))
    names = tuple(wheel.path.name for wheel in wheels)
    installs = []
    coverage: dict[tuple[str, str], Coverage] = {}
    served: set[str] = set()
    for group in group_installs(wheels):
        own = [wheel for wheel in wheels if wheel in group]
        others = with_others(group, others_for(group))[len(group) :]
        install = Install([*own, *others], allow_external, demands.strict, others)
        found, met, gpu = _judge(install, by_name, targets, demands)
        if demands.strict and any(finding.severity == "error" for finding in met):
            # Their publisher promised only that they work as they are used.
            lenient = Install(install.wheels, allow_external, False, others)
            met = _judge(lenient, by_name, targets, replace(demands, strict=False))[1]
        findings += (*found, *met)
        coverage |= {(row.wheel, row.file): row for row in gpu.table() if row.wheel in names}
        theirs = {source for wheel in others for source in (*wheel.binaries, *wheel.kernel_data)}
        served.update(file.backend for file in gpu.files if file.source not in theirs)
        installs.append(Install(own) if others and rules else install)
    if demands.gpu_code:
        findings += promises.check_vendors(wheels, served, targets)
    findings += promises.check_features(installs, list(rules), rules)
    findings += promises.check_budgets(wheels, budgets)
    return CheckReport(names, _in_order(findings), tuple(coverage.values()))


def _judge(
    install: Install,
    by_name: Mapping[str, Sequence[WheelReport]],
    targets: Sequence[Target],
    demands: Demands,
) -> tuple[list[Finding], list[Finding], TargetCheck]:
    """The findings on an install's own wheels, and those on the others that its users meet."""
    simulation = ImportSimulation(install)
    gpu = TargetCheck(simulation, targets, demands)
    whole_set = {**by_name, **index_by_name(install.against)}
    findings = [*_check_install(simulation, gpu), *check_requirements(install, whole_set)]
    if not install.against:
        return findings, [], gpu
    findings += (finding for wheel in install.against for finding in check_wheel(wheel))
    boundary = Boundary(simulation, gpu)
    own = [finding for finding in findings if not boundary.is_foreign(finding)]
    return own, list(boundary.met(findings)), gpu


def _check_install(simulation: ImportSimulation, gpu: TargetCheck) -> Iterator[Finding]:
    install = simulation.install
    in_use = OpenedByUsers(simulation)
    yield from check_libraries(simulation)
    yield from check_symbols(simulation)
    yield from check_duplicates(simulation)
    yield from check_paths(install)
    yield from check_tags(install, in_use)
    yield from check_glibc_libraries(simulation, in_use)
    yield from check_machines(install, in_use)
    yield from check_python_tags(install, in_use)
    yield from check_numpy_abi(install, in_use)
    yield from check_static_tls(simulation)
    yield from check_bundled_drivers(simulation, in_use)
    yield from check_other_systems(install)
    yield from gpu.findings()
    yield from check_device_wheels(install, gpu.targets)


def _invalid_requirement(wheel: WheelReport, line: str) -> Finding:
    message, fix = f"pip cannot read its requirement {line!r}", "Fix it in the wheel's METADATA."
    return Finding("unresolved-requirement", "error", wheel.path.name, "", message, fix)


def _waived(finding: Finding, waivers: Sequence[str]) -> Finding:
    names = (finding.wheel, finding.file, finding.file.rpartition("/")[2])
    for code, _, glob in (waiver.partition(":") for waiver in waivers):
        matches = code == finding.code and any(fnmatchcase(name, glob or "*") for name in names)
        if matches and finding.severity == "error":
            message, cause = (
                text and f"{text} (waived)" for text in (finding.message, finding.cause)
            )
            return replace(finding, severity="warning", message=message, cause=cause)
    return finding


def _in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Errors first, and each finding once, though several installs may share it."""
    ordered = sorted(findings, key=lambda f: (f.severity, CODES.index(f.code), f.wheel, f.file))
    distinct: dict[Finding, Finding] = {}
    for finding in ordered:
        distinct.setdefault(replace(finding, severity="error"), finding)
    return tuple(distinct.values())
