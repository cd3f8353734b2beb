"""Libraries from elsewhere that take the place of the wheels' own, as an old toolkit's do."""

import os
from collections.abc import Iterator, Sequence

from prodwheels.doctor.commands import set_variables
from prodwheels.doctor.libraries import preloads
from prodwheels.doctor.run import ImportRun
from prodwheels.linkage import Library
from prodwheels.linkage.system import library_path
from prodwheels.wheelset.findings import Finding, Severity

_MOST_TRIED_ALONE = 3
_Entry = tuple[str, str]  # A variable, and one of its entries.


def breaking_variables(run: ImportRun) -> list[Finding]:
    """The entries of LD_LIBRARY_PATH and LD_PRELOAD without which a failed import works."""
    brought: dict[_Entry, list[Library]] = {}
    for library in run.replay.mapped:
        # A slow import may end the second time for no other reason than warm caches.
        is_suspect = run.trace.outcome != "hung" or _beaten(run, library)
        if is_suspect and (entry := _entry_of(run, library)):
            brought.setdefault(entry, []).append(library)
    # A folder that holds a rival to a wheel's library is the likeliest.
    entries = sorted(brought, key=lambda e: not any(_beaten(run, one) for one in brought[e]))
    trials = [[entry] for entry in entries[:_MOST_TRIED_ALONE]]
    trials += [entries] if len(entries) > 1 else []
    for trial in trials:
        if run.works_with(values := _without(trial)):
            libraries = [library for entry in trial for library in brought[entry]]
            rivals = [library for library in libraries if run.replay.other_copies(library)]
            fix = set_variables(values)
            return [_finding(run, library, "error", fix) for library in rivals or libraries]
    return []


def shadowed(run: ImportRun) -> Iterator[Finding]:
    """Each copy from outside the module's wheels and requirements that won over theirs."""
    rivals = [library for library in run.replay.mapped if _beaten(run, library)]
    entries = {library: _entry_of(run, library) for library in rivals}
    for library, entry in entries.items():
        fix = (
            set_variables(_without(list(filter(None, entries.values()))))
            if entry
            else f"Nothing, if it works. Otherwise {run.stack.own[0].name} must preload its copy."
        )
        yield _finding(run, library, "warning", fix)


def fix_for_outsiders(run: ImportRun, libraries: Sequence[Library]) -> str:
    """The command that keeps out those of the libraries that LD_PRELOAD brought; empty if none."""
    entries = [_entry_of(run, library) for library in libraries if library in run.replay.preloaded]
    return set_variables(_without(list(filter(None, entries))))


def _beaten(run: ImportRun, library: Library) -> list[str]:
    """The copies in the module's own wheels that lost to this one."""
    stack, owners = run.stack.distributions, run.survey.owners
    if run.owner(library) in stack:
        return []
    return [copy for copy in run.replay.other_copies(library) if owners.get(copy) in stack]


def _finding(run: ImportRun, library: Library, severity: Severity, fix: str) -> Finding:
    losers = _beaten(run, library) or run.replay.other_copies(library)
    what = f"is used instead of {losers[0]}" if losers else "is loaded"
    why = run.replay.why.get(library, "loaded with another library")
    message = f"{library.path} {what}: {why}"
    message += ". The import works without it" if severity == "error" else ""
    return Finding.general("shadowed-library", severity, message, fix)


def _entry_of(run: ImportRun, library: Library) -> _Entry | None:
    """The entry that made the loader take this very file."""
    find, why = run.replay.files.find, run.replay.why.get(library, "")
    if library in run.replay.preloaded:
        names = (name for name in preloads(os.environ) if library in (find(name), None))
        return "LD_PRELOAD", next(names, library.name)
    if "LD_LIBRARY_PATH" in why or "bare name" in why:
        for folder in library_path(os.environ):
            if library in (find(f"{folder}/{name}") for name in _names(library)):
                return "LD_LIBRARY_PATH", folder
    return None


def _names(library: Library) -> tuple[str, ...]:
    return library.name, os.path.basename(library.path)


def _without(entries: Sequence[_Entry]) -> dict[str, str]:
    now = {"LD_LIBRARY_PATH": library_path(os.environ), "LD_PRELOAD": preloads(os.environ)}
    return {
        variable: ":".join(one for one in now[variable] if (variable, one) not in entries)
        for variable, _ in entries
    }
