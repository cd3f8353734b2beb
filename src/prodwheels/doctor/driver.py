"""Whether the GPU's driver is new enough for the installed libraries."""

from collections.abc import Iterator, Sequence

from prodwheels.doctor.run import ImportRun
from prodwheels.linkage import Library
from prodwheels.targets import Target
from prodwheels.vendors import vendor
from prodwheels.vendors.base import DriverNeed
from prodwheels.wheelset import coverage
from prodwheels.wheelset.coverage import GpuCodeFile
from prodwheels.wheelset.findings import Finding, error_if, listing


def driver_problems(
    run: ImportRun, files: Sequence[GpuCodeFile], gpu: Target, driver: str
) -> Iterator[Finding]:
    """A runtime that refuses the driver, or else PTX that the driver cannot compile."""
    owner, have = vendor(gpu.backend), int(driver.partition(".")[0])
    runtimes: dict[Library, DriverNeed] = {
        library: need
        for library in run.replay.loaded
        if (need := owner.driver_for_runtime(library.name)) and need.version > have
    }
    ptx = {
        file.source.path: need
        for file in files
        if file.is_library and (need := coverage.driver_needed(file.code, gpu))
        if need.version > have
    }
    if not runtimes and not ptx:
        return
    need = max((*runtimes.values(), *ptx.values()))
    fix = f"Install {owner.publisher}'s driver {need.version} or later, or a build "
    if runtimes:
        what = f"{listing(map(run.describe, runtimes))} does not start"
        fix += "for the toolkit that this driver supports."
    else:
        names = listing(map(run.survey.describe, ptx))
        what = f"{names} has only PTX for {gpu}, which cannot be compiled"
        fix += f"with machine code for {gpu}."
    # The vendor's own libraries keep PTX for kernels that they call only where they can.
    essential = (file.source.path for file in files if not file.part)
    paths = [path.rpartition("/")[2] for path in essential if path in ptx]
    is_certain = bool(runtimes) or not all(map(owner.is_own_library, paths))
    message = f"{what} with driver {driver}: it needs {need.version} or later ({need.toolkit})"
    yield Finding.general("old-driver", error_if(is_certain), message, fix)
