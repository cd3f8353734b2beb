"""Libraries that the import did not find, and those that using the package will not."""

import os
import re
from collections.abc import Iterable, Iterator

from prodwheels.doctor.commands import reinstall, set_variables
from prodwheels.doctor.run import ImportRun
from prodwheels.environment.survey import Installed
from prodwheels.linkage import Library, closure
from prodwheels.linkage.system import library_path
from prodwheels.vendors import all_vendors
from prodwheels.wheelset.findings import Finding, Severity, error_if, listing

_Needers = dict[str, set[str]]  # Who needs each name.

_NOT_FOUND = re.compile(r"(?:^|[\s(\"'])([\w.+-]+): cannot open shared object file")
_MOST_NAMES = 24


def not_found(run: ImportRun) -> list[Finding]:
    """What a failed import says that it missed, with all that it would have missed next."""
    needers = _met(run)
    for name in _NOT_FOUND.findall(run.trace.said):
        if not any(library.name == name for library in run.replay.loaded):
            needers.setdefault(name, {run.module})
    # A preload shim gives up before the loader is asked.
    later = _absent(run, run.own_libraries)
    if not any(name in run.trace.said for name in (*needers, *later)):
        return []
    if not needers or run.stack.problems:
        needers = later | needers
    return list(_findings(run, needers, "error"))


def hidden_failures(run: ImportRun) -> list[Finding]:
    """What the loader missed without the import saying so: the likely cause, if no other is."""
    return list(_findings(run, _met(run), "error")) if run.trace.outcome == "raised" else []


def not_found_later(run: ImportRun) -> list[Finding]:
    """What the package's other libraries lack. It is an error if none of them can load.

    Where some can, the rest may be alternatives or plug-ins, and the package may preload for them.
    """
    idle, drivers = run.idle_libraries, _driver_libraries()
    stranded = {library: run.replay.rehearse(library).missing for library in idle}
    stranded = {
        library: links
        for library, links in stranded.items()
        if any(link.name not in drivers for link in links)
    }
    absent = {library: _absent(run, [library]) for library in stranded}
    is_hopeless = len(run.own_libraries) == sum(map(bool, absent.values()))
    needers: _Needers = {}
    for library, links in stranded.items():
        names = list(absent[library])
        if len(stranded) == len(run.own_libraries):
            names += (link.name for link in links if link.name not in drivers)
        for name in names:
            needers.setdefault(name, set()).add(library.name)
    when = "" if is_hopeless else ", which the import does not load, but using the package may"
    return list(_findings(run, needers, error_if(is_hopeless), when))


def _met(run: ImportRun) -> _Needers:
    needers: _Needers = {}
    for link in (link for load in run.replay.loads for link in load.missing):
        if not any(library.name == link.name for library in run.replay.loaded):
            needers.setdefault(link.name, set()).add(link.needed_by.name)
    return needers


def _absent(run: ImportRun, roots: Iterable[Library]) -> _Needers:
    """What these need, all the way down, and neither a wheel nor this machine has."""
    replay, drivers = run.replay, _driver_libraries()
    roots = list(roots)
    reached = {link.name for root in roots for link in replay.rehearse(root).links if link.found}
    return {
        name: {library.name for library in libraries}
        for name, libraries in closure(roots, replay.installed).unresolved.items()
        if name not in drivers and name not in reached and not replay.is_on_this_machine(name)
    }


def _deleted(run: ImportRun) -> dict[str, Installed]:
    owners = run.survey.owners.items()
    return {os.path.basename(path): owner for path, owner in owners if not os.path.exists(path)}


def _driver_libraries() -> dict[str, str]:
    return {name: one.publisher for one in all_vendors() for name in one.driver_libraries}


def _findings(
    run: ImportRun, needers: _Needers, severity: Severity, when: str = ""
) -> Iterator[Finding]:
    """One finding for the names that one fix brings."""
    drivers, deleted = _driver_libraries(), _deleted(run)
    kinds: dict[str, list[str]] = {}
    for name in sorted(needers):
        kind = (
            "driver" if name in drivers
            else "deleted" if name in deleted
            else "unreachable" if _provider(run, name)
            else "absent"
        )  # fmt: skip
        kinds.setdefault(kind, []).append(name)
    for kind, names in kinds.items():
        users = listing(sorted({user for name in names for user in needers[name]}))
        verb, it = ("is", "it") if len(names) == 1 else ("are", "they")
        message = f"{listing(names, _MOST_NAMES)} {verb} not found; {it} {verb} needed by {users}"
        message += when
        if kind == "driver":
            fix = f"Install {drivers[names[0]]}'s driver; in a container, pass the GPU through."
        elif kind == "deleted":
            fix = reinstall(run.survey, (deleted[name] for name in names))
        elif kind == "unreachable":
            found = [one for name in names if (one := _provider(run, name))]
            owners = listing(owner.name for one in found if (owner := run.owner(one)))
            message += f". The copy in {owners} is where no RPATH or preload leads the loader"
            fix = _lead_to(run, found)
        else:
            fix = run.stack.problems[0].fix if run.stack.problems else _supply(names)
        # A library that is there may yet be preloaded by whatever opens its user.
        is_certain = kind != "unreachable" or run.trace.failed
        yield Finding.general(
            "missing-library", severity if is_certain else "warning", message, fix
        )


def _provider(run: ImportRun, name: str) -> Library | None:
    """An installed copy that a search path could lead to, as none can to a renamed file."""
    copies = [
        one
        for one in run.replay.installed.get(name, ())
        if os.path.exists(f"{os.path.dirname(one.path)}/{name}")
    ]
    return min(copies, key=lambda one: run.owner(one) not in run.stack.distributions, default=None)


def _lead_to(run: ImportRun, found: list[Library]) -> str:
    """Put their folders on LD_LIBRARY_PATH, and those of what they cannot find in turn."""
    for library in found:
        names = (link.name for link in run.replay.rehearse(library).missing)
        more = (one for name in names if (one := _provider(run, name)))
        found += [one for one in dict.fromkeys(more) if one not in found]
    folders = (*(os.path.dirname(one.path) for one in found), *library_path(os.environ))
    return set_variables({"LD_LIBRARY_PATH": ":".join(dict.fromkeys(folders))})


def _supply(names: list[str]) -> str:
    it = "it" if len(names) == 1 else "them"
    for one in all_vendors():
        if any(name.startswith(one.runtime_libraries) for name in names):
            return (
                f"No installed wheel has {it}: install the release of {one.publisher}'s runtime "
                "that does, as wheels or on the system."
            )
    return f"No installed wheel has {it}: install the wheel or the system package that does."
