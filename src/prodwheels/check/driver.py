"""A copy of the GPU driver's library, or of the toolkit's stub for it, inside a wheel."""

import posixpath
from collections.abc import Container, Iterator

from prodwheels.check.imports import ImportSimulation
from prodwheels.linkage import Library
from prodwheels.scan import Binary
from prodwheels.wheelset.driver import driver_library_exporting, driver_library_named
from prodwheels.wheelset.findings import Finding, error_if


def check_bundled_drivers(
    simulation: ImportSimulation, in_use: Container[Library]
) -> Iterator[Finding]:
    install = simulation.install
    loaded = {library for process in simulation.processes for library in process.imported}
    loaded.update(link.found for use in simulation.uses for link in use.load.links if link.found)
    for library, binary in install.binary_of.items():
        # A toolkit keeps its stubs in such a folder, for the linker alone.
        is_for_linking = library not in loaded and "/stubs/" in library.path
        if library.elf.kind == "shared" and not is_for_linking and (real := _driver(binary)):
            message = (
                f"it is the driver's {real}, or a stub of it; where it is loaded, "
                "the GPU works with no other version of the kernel driver, or with none"
            )
            fix = (
                f"Leave it out, and let the wheel need {real}.so.1 from the system: "
                f"`auditwheel repair --exclude {real}.so.1`."
            )
            severity = error_if(library in loaded and library in in_use)
            yield install.finding("bundled-driver", severity, library, message, fix)


def _driver(binary: Binary) -> str:
    names = (posixpath.basename(binary.path), binary.elf.soname or "")
    if named := next(filter(None, map(driver_library_named, names)), ""):
        # An extension module may well be called libcuda.
        is_module = binary.symbols and binary.symbols.defines(f"PyInit_{named}")
        return "" if is_module else named
    if not binary.symbols:
        return ""
    # A lazy loader has the same interface, and passes each call on to the system's copy. The
    # driver opens libraries too, but talks to the kernel; a stub does neither.
    calls = {symbol.name for symbol in binary.symbols.undefined()}
    is_loader = not calls.isdisjoint(("dlopen", "dlsym")) and "ioctl" not in calls
    return "" if is_loader else driver_library_exporting(binary.symbols)
