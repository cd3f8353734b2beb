"""One library or runtime loaded twice, and symbols that one library captures from another."""

import re
from collections.abc import Iterator

from prodwheels.doctor.libraries import is_part_of_every_process
from prodwheels.doctor.run import ImportRun
from prodwheels.doctor.shadowing import fix_for_outsiders
from prodwheels.linkage import Library
from prodwheels.linkage.clashes import find_clashes
from prodwheels.linkage.runtimes import OPENMP, unique_runtime
from prodwheels.wheelset.findings import Finding, error_if

_OPENMP_REFUSES = re.compile(r"OMP: Error #15")
_SHARE_OPENMP = (
    "Use builds that share one OpenMP library. Until then, leave GOMP_CPU_AFFINITY and "
    "OMP_PROC_BIND unset, and set OMP_NUM_THREADS."
)


def duplicates(run: ImportRun) -> Iterator[Finding]:
    """Errors where the process crashed in a copy, and else warnings."""
    groups: dict[str, list[Library]] = {}
    for library in run.replay.loaded:
        runtime = unique_runtime(library.name)
        forwards = runtime and any(unique_runtime(name) == runtime for name in library.elf.needed)
        if library.elf.soname and not forwards and not _is_extension(library):
            groups.setdefault(_kind(library) or library.name, []).append(library)
    for kind, copies in groups.items():
        if len(copies) < 2:
            continue
        paths = " and ".join(map(run.describe, copies))
        fix = "Nothing, if it works. Otherwise use builds that take it from one wheel."
        if kind == "OpenMP":
            message = (
                f"{len(copies)} OpenMP runtimes are loaded: {paths}. Each starts its own threads, "
                "and where one pins them to cores, the next runs on a single thread"
            )
            fix = _SHARE_OPENMP
        else:
            message = f"{copies[0].name} is loaded twice: {paths}"
            message += "; a process must have only one" if _kind(copies[0]) else ""
        is_cause = run.trace.failed and (
            run.replay.files.find(run.culprit) in copies
            or (kind == "OpenMP" and bool(_OPENMP_REFUSES.search(run.trace.said)))
        )
        fix = fix_for_outsiders(run, copies) or fix
        yield Finding.general("duplicate-library", error_if(is_cause), message, fix)


def clashes(run: ImportRun) -> Iterator[Finding]:
    """Errors where the process crashed in a library that shares a variable, and else warnings.

    What LD_PRELOAD names is left out, since taking the place of symbols is what it is for.
    """
    replay, loaded = run.replay, set(run.replay.loaded)
    libraries = [
        one for one in replay.mapped if one in loaded and not is_part_of_every_process(one)
    ]
    for clash in find_clashes(libraries, replay.global_scope, replay.symbols):
        library, owner = clash.library, clash.owner
        is_cause = (
            clash.is_harmful
            and run.trace.outcome == "crashed"
            and replay.files.find(run.culprit) in (library, owner, None)
        )
        is_second_copy = _kind(library) and _kind(library) == _kind(owner)
        # One wheel's libraries were made to go together.
        if is_cause or not (is_second_copy or run.owner(library) is run.owner(owner)):
            message = f"in {run.describe(library)}: {clash.message}"
            message += f". That is {run.describe(owner)}"
            yield Finding.general("symbol-clash", error_if(is_cause), message, clash.fix)


def _kind(library: Library) -> str:
    runtime = unique_runtime(library.name)
    return "OpenMP" if runtime in OPENMP else runtime


def _is_extension(library: Library) -> bool:
    """Modules of different packages often share a name, such as _C.so."""
    return not library.name.startswith("lib") and library.name.endswith(".so")
