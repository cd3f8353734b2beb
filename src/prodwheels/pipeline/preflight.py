"""Finding in minutes what would otherwise stop a build hours in."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from prodwheels.check import validate_waivers
from prodwheels.errors import ProdwheelsError
from prodwheels.machine import free_disk_gib
from prodwheels.pipeline.context import BuildOptions, Context
from prodwheels.pipeline.proof import described, findings_of
from prodwheels.pipeline.stamps import Stamps, contents, digest
from prodwheels.plan import Plan, Step
from prodwheels.recipe import Probe
from prodwheels.targets import Target
from prodwheels.toolchain import Toolchain, listed_targets, try_compile


@dataclass(frozen=True)
class Problem:
    message: str
    fix: str


def refuse(problems: list[Problem]) -> None:
    if problems:
        listing = "\n\n".join(f"* {p.message}\n  Fix: {p.fix}" for p in dict.fromkeys(problems))
        raise ProdwheelsError(f"nothing was compiled, because:\n\n{listing}")


def refuse_unknown_waivers(plan: Plan, options: BuildOptions) -> None:
    of_recipes = [(f"the {step.recipe.name} recipe", step.waive) for step in plan.steps]
    for origin, waivers in [("--waive", options.waive), *of_recipes]:
        validate_waivers(waivers, origin)


def check_targets(context: Context) -> list[Problem]:
    """Have the compiler itself accept each target."""
    variant, toolchain = context.variant, context.variant.toolchain
    if toolchain is None:
        return []
    env = context.env(variant.steps[0])
    stamps = Stamps(variant.folder)
    inputs = digest(context.toolchain_digest(), variant.targets, variant.steps[0].env)
    if stamps.is_current("targets", inputs):
        context.skipped("targets")
        return []
    with context.timed("targets"), ThreadPoolExecutor(context.request.cores) as pool:
        errors = list(pool.map(lambda t: try_compile(toolchain, t, env), variant.targets))
    refused = [(t, error) for t, error in zip(variant.targets, errors, strict=True) if error]
    if not refused:
        stamps.record("targets", inputs)
        return []
    listed = listed_targets(toolchain, env)
    return [
        Problem(
            f"{toolchain.compiler} ({variant.backend} {toolchain.version}) "
            f"cannot compile for {target}: {error}",
            f"Mend the toolchain, or leave {target} out."
            if target.base in listed
            else f"Use another toolchain, or one of its targets: {' '.join(listed)}",
        )
        for target, error in refused
    ]


def check_machine(plan: Plan) -> list[Problem]:
    request, steps = plan.request, plan.steps
    # A step that has begun to compile already holds an unknown part of its share.
    needed = sum(s.recipe.disk for s in steps if not Stamps(s.folder.root).has("compilers"))
    free, memory = free_disk_gib(request.work_dir), request.memory_gib
    problems = [
        Problem(
            f"one {step.recipe.name} compile may take {step.recipe.memory_per_job:g} GiB of "
            f"memory, and {memory:.1f} GiB are available",
            "Free some memory, or give --jobs 1 to try all the same.",
        )
        for step in steps
        if step.recipe.memory_per_job > memory and not request.jobs
    ]
    if needed > free:
        message = f"the build takes about {needed:g} GiB of disk, and {free:.1f} GiB are free"
        problems.append(Problem(message, f"Free space in {request.work_dir}, or give --work-dir."))
    return problems


def check_files(step: Step) -> list[Problem]:
    return [
        Problem(
            f"{step.recipe.name} needs {pattern}, which is missing",
            "Install it into the toolchain."
            if pattern.startswith("/")
            else f"Run `git submodule update --init --recursive` in {step.checkout.path}.",
        )
        for pattern in step.needs_files
        if not any(_matches(step.folder.source, pattern))
    ]


def check_dependencies(step: Step, available: Collection[str]) -> list[Problem]:
    return [
        Problem(
            f"{step.recipe.name} is compiled against {name}, which is not part of this build",
            f"Build {name} too, or give its wheel and that wheel's providers with --with.",
        )
        for name in step.recipe.depends
        if canonicalize_name(name) not in available
    ]


def check_coverage(context: Context, sdk: Sequence[Path]) -> list[Problem]:
    """The final check would find a target that the SDK's libraries lack, but hours later."""
    findings = findings_of(context, "SDK check", sdk)
    return [
        Problem(described(finding), finding["fix"])
        for finding in findings
        # A finding about the whole set must wait for the whole set: an SDK need hold no GPU code.
        if finding["severity"] == "error" and finding["file"]
    ]


def _matches(source: Path, pattern: str) -> Iterator[Path]:
    return (Path("/") if pattern.startswith("/") else source).glob(pattern.lstrip("/"))


def check_features(context: Context, step: Step, source_digest: str) -> list[Problem]:
    """Compile each feature's probe for each of its targets, against this source."""
    toolchain = context.variant.toolchain
    probes = [
        (name, feature.probe, target)
        for name, feature in step.features.items()
        if feature.probe
        for target in feature.probed
    ]
    if toolchain is None or not probes:
        return []
    files = [file for _, probe, _ in probes if (file := Path(probe.file)).is_file()]
    inputs = digest(context.toolchain_digest(), source_digest, probes, contents(files), step.env)
    stamps, what = Stamps(step.folder.root), f"{step.recipe.name} feature probes"
    if stamps.is_current("probes", inputs):
        context.skipped(what)
        return []
    with context.timed(what), ThreadPoolExecutor(step.jobs) as pool:
        found = pool.map(lambda probe: _try(context, step, toolchain, *probe), probes)
        problems = [problem for problem in found if problem]
    if not problems:
        stamps.record("probes", inputs)
    return problems


def _try(
    context: Context, step: Step, toolchain: Toolchain, name: str, probe: Probe, target: Target
) -> Problem | None:
    error = try_compile(
        toolchain, target, context.env(step), step.folder.source / probe.file, probe.flags
    )
    if error is None:
        return None
    if probe.per_target:
        return Problem(
            f"{name} does not compile for {target} in this checkout: {error}",
            f"Leave {target} out or, where `plan` shows a switch for it, turn {name} off.",
        )
    return Problem(
        f"{name} does not compile with this toolchain: {error}",
        f"Install what it lacks, or give --feature {name}=off.",
    )
