"""Running a plan: every variant is proven before any wheel is delivered."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from prodwheels.files import atomic_write
from prodwheels.pipeline.context import BuildOptions, Context, Reporter, StageTime
from prodwheels.pipeline.preflight import check_machine, refuse, refuse_unknown_waivers
from prodwheels.pipeline.proof import Finding
from prodwheels.pipeline.variant import VariantBuild
from prodwheels.plan import Plan


@dataclass(frozen=True)
class BuildResult:
    wheels: tuple[Path, ...]
    findings: tuple[Finding, ...]
    stages: tuple[StageTime, ...]
    cache_counts: Counter[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "wheels": [str(wheel) for wheel in self.wheels],
            "findings": list(self.findings),
            "stages": [asdict(stage) for stage in self.stages],
            "cache": {name: self.cache_counts[name] for name in ("hits", "misses")},
        }


def run_plan(plan: Plan, options: BuildOptions, reporter: Reporter) -> BuildResult:
    refuse_unknown_waivers(plan, options)
    times: list[StageTime] = []
    builds = [
        VariantBuild(Context(plan.request, variant, options, reporter, times))
        for variant in plan.variants
    ]
    with ExitStack() as locks:
        for folder in sorted(variant.folder for variant in plan.variants):
            locks.enter_context(_exclusive(folder, reporter))
        if options.clean:
            for build in builds:
                build.clean()
        _preflight(plan, builds)
        wheels: list[Path] = []
        if not options.preflight_only:
            for build in builds:
                build.build()
            made = {wheel.name: wheel for build in builds for wheel in build.wheels.values()}
            wheels = _deliver(list(made.values()), options.output_dir)
    return BuildResult(
        wheels=tuple(wheels),
        findings=tuple(finding for build in builds for finding in build.findings),
        stages=tuple(times),
        cache_counts=sum((build.cache_counts for build in builds), Counter()),
    )


def _preflight(plan: Plan, builds: list[VariantBuild]) -> None:
    problems = check_machine(plan)
    for build in builds:
        of_toolchain = build.check_toolchain()
        # With a broken toolchain, every probe would only repeat its error.
        problems += of_toolchain + build.prepare(probe=not of_toolchain)
    refuse(problems)
    refuse([problem for build in builds for problem in build.gather_runtime()])


@contextmanager
def _exclusive(folder: Path, reporter: Reporter) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        reporter.noted(f"waiting for another build that is using {folder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _deliver(wheels: list[Path], output_dir: Path) -> list[Path]:
    """Providers come first, so that no wheel is ever there without those that it needs."""
    for wheel in wheels:
        destination, status = output_dir / wheel.name, wheel.stat()
        with suppress(FileNotFoundError):
            there = destination.stat()
            if (there.st_size, there.st_mtime_ns) == (status.st_size, status.st_mtime_ns):
                continue
        with wheel.open("rb") as source, atomic_write(destination) as copy:
            shutil.copyfileobj(source, copy, 1 << 20)
        os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))
    return [output_dir / wheel.name for wheel in wheels]
