"""One library as two files, and one path in two wheels."""

import re
from collections.abc import Iterator, Sequence

from prodwheels.check.imports import ImportSimulation
from prodwheels.check.install import Install
from prodwheels.linkage import Library
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, error_if, listing

# Runtimes that own the threads, the GPU or LLVM's options, whatever hash was added to their name.
_UNIQUE = re.compile(
    r"lib(gomp|omp|iomp5|amdhip64|hsa-runtime64|amd_comgr|rocprofiler-register|LLVM)[-.]"
)
_OPENMP = ("gomp", "omp", "iomp5")
_ONE_COPY = "Ship one copy, and let every wheel take it from there with `prodwheels repair --with`."


def check_duplicates(simulation: ImportSimulation) -> Iterator[Finding]:
    install = simulation.install
    uses = [use for use in simulation.uses if use.matters]
    in_use = {library for use in uses for library in use.load.scope}
    outside = {link.name for use in uses for link in use.load.links if link.via == "external"}
    # What is mapped together for certain. A file that nothing links may be a mere leftover.
    together = [process.imported for process in simulation.processes]
    together += [frozenset(use.load.scope[1:]) for use in uses if use.role == "library"]
    processes: dict[Library, set[int]] = {}
    for number, libraries in enumerate(together):
        for library in libraries:
            processes.setdefault(library, set()).add(number)

    for copies in _groups(install):
        runtime = _runtime(copies[0].name)
        used = [library for library in copies if library in in_use]
        mapped = [number for library in copies for number in processes.get(library, ())]
        distinct = {(install.wheel_of[lib], install.binary_of[lib].digest) for lib in used}
        theirs = sorted(name for name in outside if runtime and _runtime(name) == runtime)
        others = [lib.path for lib in copies[1:]] + [f"the system's {name}" for name in theirs]
        if not others:
            continue
        message = f"{copies[0].name} is also there as {listing(others)}"
        if twice := len(set(mapped)) < len(mapped):
            message += ", and one import loads it twice"
        if conflict := bool(runtime) and len(distinct) + bool(theirs) > 1:
            message += "; a process must have only one copy of this runtime"
        severity = error_if(twice or conflict)
        yield install.finding("duplicate-library", severity, copies[0], message, _ONE_COPY)
    yield from _mixed_openmp(simulation)


def check_paths(install: Install) -> Iterator[Finding]:
    owners: dict[str, tuple[WheelReport, int]] = {}
    shared: dict[tuple[WheelReport, WheelReport], list[str]] = {}
    for wheel in install.wheels:
        for member, path in zip(wheel.members, install.paths[wheel], strict=True):
            owner, size = owners.setdefault(path, (wheel, member.size))
            is_namespace = path.endswith("/__init__.py") and size == member.size == 0
            if owner is not wheel and not is_namespace:
                shared.setdefault((wheel, owner), []).append(member.name)
    for (wheel, owner), paths in shared.items():
        message = (
            f"{owner.path.name} installs {listing(paths)} too; removing either breaks the other"
        )
        fix = "Keep each file in one wheel, and let the other require it."
        yield Finding("path-collision", "error", wheel.path.name, paths[0], message, fix)


def _runtime(name: str) -> str:
    match = _UNIQUE.match(name)
    return match[1] if match else ""


def _groups(install: Install) -> Iterator[Sequence[Library]]:
    """Libraries of one runtime, or else of one SONAME, or else of the same bytes."""
    groups: dict[object, list[Library]] = {}
    for library, binary in install.binary_of.items():
        runtime = _runtime(library.name)
        forwards = runtime and any(_runtime(name) == runtime for name in library.elf.needed)
        if library.elf.kind == "shared" and library not in install.extensions and not forwards:
            key = runtime or library.elf.soname or binary.digest or library
            groups.setdefault(key, []).append(library)
    yield from groups.values()


def _mixed_openmp(simulation: ImportSimulation) -> Iterator[Finding]:
    for process in simulation.processes:
        loaded = sorted(process.imported, key=lambda library: library.path)
        found = {_runtime(lib.name): lib for lib in loaded if _runtime(lib.name) in _OPENMP}
        if len(found) > 1:
            first, *others = found.values()
            message = f"it is loaded beside {listing(lib.name for lib in others)}, another OpenMP"
            fix = "Build everything with one compiler's OpenMP, or each starts a thread per core."
            yield simulation.install.finding("duplicate-library", "warning", first, message, fix)
