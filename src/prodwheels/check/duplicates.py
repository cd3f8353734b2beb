"""One library as two files, and one path in two wheels."""

import re
from collections.abc import Iterator, Sequence

from prodwheels.archive import Member
from prodwheels.check.imports import ImportSimulation
from prodwheels.check.install import Install
from prodwheels.linkage import Library
from prodwheels.linkage.runtimes import OPENMP, unique_runtime
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, error_if, listing

_CODE = re.compile(r"\.(py|so(\.\d+)*)$")
_STRAY = re.compile(r"(tests?|docs?|examples?|benchmarks?|scripts|tools)/|setup\.py")
_STATEMENT = re.compile(rb"^[^#\s]", re.MULTILINE)
_NAMESPACE = re.compile(rb"extend_path|declare_namespace")
_ONE_COPY = "Ship one copy, and let every wheel take it from there with `prodwheels repair --with`."
_APART = "a library is there twice, which only wastes space, as no import loads both copies"
_TWICE = "one import loads two copies of a library, which matters if they must share their state"


def check_duplicates(simulation: ImportSimulation) -> Iterator[Finding]:
    install = simulation.install
    uses = [use for use in simulation.uses if use.matters]
    outside = {link.name for use in uses for link in use.load.links if link.via == "external"}
    # What is mapped together for certain. A file that nothing links may be a mere leftover.
    together = [process.imported for process in simulation.processes]
    together += [frozenset(use.load.scope[1:]) for use in uses if use.role == "library"]
    processes: dict[Library, set[int]] = {}
    for number, libraries in enumerate(together):
        for library in libraries:
            processes.setdefault(library, set()).add(number)

    for copies in _groups(install):
        runtime = unique_runtime(copies[0].name)
        used = [library for library in copies if library in simulation.in_use]
        mapped = [number for library in copies for number in processes.get(library, ())]
        distinct = {(install.wheel_of[lib], install.binary_of[lib].digest) for lib in used}
        theirs = sorted(name for name in outside if runtime and unique_runtime(name) == runtime)
        others = [lib.path for lib in copies[1:]] + [f"the system's {name}" for name in theirs]
        if not others:
            continue
        message = f"{copies[0].name} is also there as {listing(others)}"
        if twice := len(set(mapped)) < len(mapped):
            message += ", and one import loads it twice"
        if conflict := bool(runtime) and len(distinct) + bool(theirs) > 1:
            message += "; a process must have only one copy of this runtime"
        is_error = twice or conflict
        if not install.strict:
            # Only a GPU's runtime fails whoever loads the other copy. OpenMP just runs slower.
            is_error = twice if runtime == "LLVM" else is_error and runtime not in ("", *OPENMP)
        cause = "" if is_error or conflict else _TWICE if twice else _APART
        if conflict and not is_error:
            message += ", or those who load both may find it slow or unstable"
        yield install.finding(
            "duplicate-library", error_if(is_error), copies[0], message, _ONE_COPY, cause
        )
    yield from _mixed_openmp(simulation)


def check_paths(install: Install) -> Iterator[Finding]:
    owners: dict[str, tuple[WheelReport, Member]] = {}
    shared: dict[tuple[WheelReport, WheelReport, bool], list[str]] = {}
    for wheel in install.wheels if len(install.wheels) > 1 else ():
        for member, path in zip(wheel.members, install.paths[wheel], strict=True):
            owner, first = owners.setdefault(path, (wheel, member))
            is_namespace = path.endswith("/__init__.py") and first.size == member.size == 0
            if owner is not wheel and not is_namespace:
                differs = (first.size, first.crc) != (member.size, member.crc)
                is_code = _is_code(path, owner, first) or _is_code(path, wheel, member)
                is_error = install.strict or (differs and is_code)
                shared.setdefault((wheel, owner, is_error), []).append(member.name)
    for (wheel, owner, is_error), paths in shared.items():
        message = (
            f"{owner.path.name} installs {listing(paths)} too; removing either breaks the other"
        )
        fix = "Keep each file in one wheel, and let the other require it."
        cause = "" if is_error else "two wheels install one file, which matters if one is removed"
        severity = error_if(is_error)
        yield Finding("path-collision", severity, wheel.path.name, paths[0], message, fix, cause)


def _is_code(path: str, wheel: WheelReport, member: Member) -> bool:
    """Whether an import may run it. A namespace's `__init__.py` does the same in every wheel."""
    text = wheel.sources.get(member.name)
    if text is not None and (not _STATEMENT.search(text) or _NAMESPACE.search(text)):
        return False
    return bool(member.size and _CODE.search(path)) and not _STRAY.match(path)


def _groups(install: Install) -> Iterator[Sequence[Library]]:
    """Libraries of one runtime, or else of one SONAME, or else of the same bytes."""
    groups: dict[object, list[Library]] = {}
    for library, binary in install.binary_of.items():
        runtime = unique_runtime(library.name)
        forwards = runtime and any(unique_runtime(name) == runtime for name in library.elf.needed)
        if library.elf.kind == "shared" and library not in install.extensions and not forwards:
            key = runtime or library.elf.soname or binary.digest or library
            groups.setdefault(key, []).append(library)
    yield from groups.values()


def _mixed_openmp(simulation: ImportSimulation) -> Iterator[Finding]:
    for process in simulation.processes:
        loaded = sorted(process.imported, key=lambda library: library.path)
        found = {
            unique_runtime(lib.name): lib for lib in loaded if unique_runtime(lib.name) in OPENMP
        }
        if len(found) > 1:
            first, *others = found.values()
            message = f"it is loaded beside {listing(lib.name for lib in others)}, another OpenMP"
            fix = "Build everything with one compiler's OpenMP, or each starts a thread per core."
            yield simulation.install.finding("duplicate-library", "warning", first, message, fix)
