"""Whether every needed library is found: by a relative search path, or by being loaded first."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from prodwheels.check import expected
from prodwheels.check.absent import check_opened_files, check_supplied_files
from prodwheels.check.imports import ImportSimulation
from prodwheels.check.install import Install
from prodwheels.check.model import Code
from prodwheels.check.uses import Use
from prodwheels.linkage import Library, Link, is_relocatable
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, error_if, listing

_WHY_IT_MAY_PASS = {
    "spare": "; nothing in the set links this library",
    "optional": "; no import of the package depends on this file",
    "program": "; the program cannot start",
}
_REPAIR = "`prodwheels repair WHEEL --with PROVIDERS`"
_SUPPLY_THEM = (
    f"Add the wheels that ship them, or graft them with {_REPAIR}. "
    "Pass those that every user's system has to --allow-external."
)


def check_libraries(simulation: ImportSimulation) -> Iterator[Finding]:
    install = simulation.install
    yield from simulation.findings
    failures: dict[Link, Use] = {}
    for use in sorted(simulation.uses, key=lambda use: not use.matters):
        for link in use.load.missing:
            failures.setdefault(link, use)
    stranded: dict[Library, list[str]] = {}
    needers: dict[str, set[Library]] = {}
    for link in (link for link, use in failures.items() if use.matters):
        stranded.setdefault(link.needed_by, []).append(link.name)
        needers.setdefault(link.name, set()).add(link.needed_by)
    groups: dict[object, list[tuple[Finding, str]]] = {}
    for link, use in failures.items():
        finding = _not_found(simulation, use, link)
        key: object = (finding.code, use.role == "program")
        if use.matters:  # Libraries that the same files lack, for the same reason, are one cause.
            reason = finding.cause.removeprefix(link.name)
            key = (reason, expected.is_grafted(link.name), frozenset(needers[link.name]))
        groups.setdefault(key, []).append((finding, link.name))
    for key, group in groups.items():
        yield from _as_one_cause(group, are_programs=key == (group[0][0].code, True))
    for library in install.wheel_of:
        yield from _builder_paths(install, library, stranded.get(library, []))
    yield from _undeclared(simulation)
    yield from _dlopen_names(simulation)
    yield from check_supplied_files(simulation)
    for wheel, preloads in simulation.preloads.items():
        yield from check_opened_files(install, wheel, simulation.packages[wheel])
        for path in preloads.unread:
            message = "what it preloads is not given by a literal, in syntax that can be read here"
            fix = f"Write the list as a literal, or let {_REPAIR} write the preloads."
            yield Finding("unchecked", "warning", wheel.path.name, path, message, fix)


def _as_one_cause(group: list[tuple[Finding, str]], are_programs: bool) -> Iterator[Finding]:
    first, first_name = group[0]
    names = [name for name, _ in Counter(name for _, name in group).most_common()]
    is_missing = first.code == "missing-library"
    cause = listing(names) + first.cause.removeprefix(first_name)
    if first.severity == "warning":
        state = "in no wheel of the set" if is_missing else "in the set, but out of reach"
        kind = "programs" if are_programs else "optional libraries"
        cause = f"{listing(names)} is {state}, which matters only to the users of these {kind}"
    if len(names) > 1:
        cause = cause.replace(" is ", " are ", 1)
    fix = first.fix
    if any(finding.fix != fix for finding, _ in group):
        fix = _SUPPLY_THEM if is_missing else f"Run {_REPAIR}."
    yield from (replace(finding, cause=cause, fix=fix) for finding, _ in group)


def _not_found(simulation: ImportSimulation, use: Use, link: Link) -> Finding:
    install, library, name = simulation.install, link.needed_by, link.name
    shipped = expected.shipped(install, link)
    # Where its rightful wheel is absent, another package's private copy is beside the point.
    if (absent := _absent_supplier(install, use, name)) or not shipped:
        reason, fix = _missing(install, name, absent)
        cause = f"{name} is in no wheel of the set"
        cause += f", which lacks the required {absent}" if absent else ""
    else:
        reason, fix = _unreachable(install, library, shipped[0])
        cause = f"{name} is shipped as {shipped[0].path}, but no search path or preload reaches it"
        if idle := simulation.preloads[use.process.wheel].idle:
            reason += f" (nothing imports {listing(idle)})"
    message = f"{library.name} needs {name}, {reason}{_WHY_IT_MAY_PASS.get(use.role, '')}"
    code: Code = "missing-library" if absent or not shipped else "unreachable-library"
    return install.finding(code, error_if(use.matters), library, message, fix, cause)


def _absent_supplier(install: Install, use: Use, name: str) -> str:
    wheel = use.process.wheel
    names = expected.requirements_named_after(install, wheel, name, install.asked_extras[wheel])
    return next((name for name in names if name not in install.named), "")


def _missing(install: Install, name: str, absent: str) -> tuple[str, str]:
    if absent:
        return f"and the required wheel {absent} is not in the set", f"Add {absent} to the set."
    reason = "which no wheel in the set ships"
    if name.startswith("libpython"):
        return reason, "Do not link libpython: the interpreter provides its symbols."
    if expected.is_grafted(name):
        return reason, f"Repair the wheel again: {name} was copied into it, and has been lost."
    if others := expected.other_versions(install, name):
        reason += f" (the set has {listing(others)})"
    return reason, (
        f"Add the wheel that ships it, or graft it with {_REPAIR}. "
        f"If every user's system has it, pass --allow-external {name}."
    )


def _unreachable(install: Install, library: Library, found: Library) -> tuple[str, str]:
    reason = (
        f"which {install.wheel_of[found].name} ships as {found.path}, "
        "but no relative search path and no preload reaches it"
    )
    there, here = (
        posixpath.dirname(f"/lib/python/site-packages/{x.path}") for x in (found, library)
    )
    entry = f"$ORIGIN/{posixpath.relpath(there, here)}".removesuffix("/.")
    return reason, f"Run {_REPAIR}, or add {entry} to the search path."


def _builder_paths(install: Install, library: Library, not_found: list[str]) -> Iterator[Finding]:
    search_path = library.elf.runpath or library.elf.rpath
    entries = [e or "(the working directory)" for e in search_path if not is_relocatable(e)]
    entries = [] if search_path == ("",) else entries
    entries += [name for name in library.elf.needed if "/" in name and not is_relocatable(name)]
    if not entries:
        return
    message = f"it looks for libraries outside the install, in {listing(entries)}"
    cause = "a search path leads outside the install, which matters if a user has a library there"
    if not_found:
        message += f", and has no other way to find {listing(not_found)}"
        cause = "a search path leads outside the install, and nothing else finds what is needed"
    fix = f"Run {_REPAIR}, or link with search paths that start with $ORIGIN."
    yield install.finding("builder-path", error_if(bool(not_found)), library, message, fix, cause)


def _undeclared(simulation: ImportSimulation) -> Iterator[Finding]:
    """A library that is in the set, but that pip would not install for the wheel that needs it."""
    install = simulation.install
    borrowed: dict[WheelReport, dict[WheelReport, Link]] = {}
    for use in simulation.uses:
        if use.matters and use.process.wheel not in install.suppliers:
            links = borrowed.setdefault(use.process.wheel, {})
            for link in use.load.links:
                if link.found:
                    links.setdefault(install.wheel_of[link.found], link)
    for wheel, links in borrowed.items():
        installed = set(install.pulled_in(wheel))
        # Requiring torch brings NVIDIA's wheels too, so whatever brings the most comes first.
        brings = {other: install.pulled_in(other, ()) for other in links if other not in installed}
        for other in sorted(brings, key=lambda other: -len(brings[other])):
            if other not in installed:
                installed.update(brings[other])
                user, name = links[other].needed_by.name, links[other].name
                message = f"{user} takes {name} from {other.name}, which is not required"
                fix = f"Add {other.name} to the wheel's requirements, so that pip installs it."
                yield Finding(
                    "unresolved-requirement", "warning", wheel.path.name, "", message, fix
                )


def _dlopen_names(simulation: ImportSimulation) -> Iterator[Finding]:
    install = simulation.install
    versioned = {f"{n.partition('.so.')[0]}.so": n for n in install.providers if ".so." in n}
    fix = "Run `prodwheels repair --dlopen libNAME.so`, or make it open the versioned name."
    found: dict[Library, list[str]] = {}
    for library in simulation.in_use:
        binary = install.binary_of[library]
        names = [
            name
            for name in sorted(binary.library_names & versioned.keys())
            if name not in install.providers
            and not install.is_external(name)
            and versioned[name] not in (library.name, *binary.library_names)
        ]
        if names and _can_open_libraries(install, library):
            found[library] = names
    every = listing(name for names in found.values() for name in names)
    cause = f"{every} may be opened by that name, and the set has only the versioned names"
    for library, names in found.items():
        shipped = listing(versioned[name] for name in names)
        message = f"it may open {listing(names)}, but the set has only {shipped}"
        yield install.finding("dlopen-name", "warning", library, message, fix, cause)


def _can_open_libraries(install: Install, library: Library) -> bool:
    """Whether a library can open others.

    It calls dlopen, or a helper in its wheel does: one that it links, or another module.
    """
    helpers = (
        other
        for other in install.libraries[install.wheel_of[library]]
        if other is library
        or other.name in library.elf.needed
        or {library, other} <= install.extensions
    )
    return any(install.binary_of[helper].calls_dlopen for helper in helpers)
