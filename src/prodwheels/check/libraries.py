"""Whether every needed library is found: by a relative search path, or by being loaded first."""

import posixpath
from collections.abc import Iterator

from prodwheels.check.imports import ImportSimulation, Use
from prodwheels.check.install import Install
from prodwheels.check.model import Code
from prodwheels.linkage import Library, Link, is_relocatable
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, error_if, listing

_WHY_IT_MAY_PASS = {
    "spare": "; nothing in the set links this library",
    "program": "; the program cannot start",
}
_REPAIR = "`prodwheels repair WHEEL --with PROVIDERS`"


def check_libraries(simulation: ImportSimulation) -> Iterator[Finding]:
    install = simulation.install
    yield from simulation.findings
    stranded: dict[Library, list[str]] = {}
    for use in simulation.uses:
        new = set(use.load.new)
        for link in use.load.missing:
            if link.needed_by in new:
                yield _not_found(simulation, use, link)
                if use.matters:
                    stranded.setdefault(link.needed_by, []).append(link.name)
    for library in install.wheel_of:
        yield from _builder_paths(install, library, stranded.get(library, []))
    yield from _undeclared(simulation)
    yield from _dlopen_names(simulation)
    for wheel, preloads in simulation.preloads.items():
        for path in preloads.unread:
            message = "what it preloads is not given by a literal, in syntax that can be read here"
            fix = f"Write the list as a literal, or let {_REPAIR} write the preloads."
            yield Finding("unchecked", "warning", wheel.path.name, path, message, fix)


def _not_found(simulation: ImportSimulation, use: Use, link: Link) -> Finding:
    install, library, name = simulation.install, link.needed_by, link.name
    candidates = install.providers.get(posixpath.basename(name), ())
    shipped = [other for other in candidates if other.elf.machine == library.elf.machine]
    code: Code
    # Where its rightful wheel is absent, another package's private copy is beside the point.
    if (absent := _absent_supplier(install, use, name)) or not shipped:
        code, (cause, fix) = "missing-library", _missing(install, name, absent)
    else:
        code, (cause, fix) = "unreachable-library", _unreachable(install, library, shipped[0])
        if idle := simulation.preloads[use.process.wheel].idle:
            cause += f" (nothing imports {listing(idle)})"
    message = f"{library.name} needs {name}, {cause}{_WHY_IT_MAY_PASS.get(use.role, '')}"
    return install.finding(code, error_if(use.matters), library, message, fix)


def _absent_supplier(install: Install, use: Use, name: str) -> str:
    """A requirement that the set lacks, named after the library: nvidia-cuda-cupti for libcupti."""
    stem = name.removeprefix("lib").partition(".so")[0].lower()
    for wheel, extra in install.requested(use.process.wheel, ()):
        for need in install.needs[wheel]:
            is_absent = extra in need.under and need.name not in install.named
            if is_absent and stem in need.name.split("-")[1:]:
                return need.name
    return ""


def _missing(install: Install, name: str, absent: str) -> tuple[str, str]:
    if absent:
        return f"and the required wheel {absent} is not in the set", f"Add {absent} to the set."
    cause = "which no wheel in the set ships"
    if name.startswith("libpython"):
        return cause, "Do not link libpython: the interpreter provides its symbols."
    stem = f"{name.partition('.so')[0]}.so"
    if others := sorted(n for n in install.providers if n.startswith(stem) and n != name):
        cause += f" (the set has {listing(others)})"
    return cause, (
        f"Add the wheel that ships it, or graft it with {_REPAIR}. "
        f"If every user's system has it, pass --allow-external {name}."
    )


def _unreachable(install: Install, library: Library, found: Library) -> tuple[str, str]:
    cause = (
        f"which {install.wheel_of[found].name} ships as {found.path}, "
        "but no relative search path and no preload reaches it"
    )
    there, here = (
        posixpath.dirname(f"/lib/python/site-packages/{x.path}") for x in (found, library)
    )
    entry = f"$ORIGIN/{posixpath.relpath(there, here)}".removesuffix("/.")
    return cause, f"Run {_REPAIR}, or add {entry} to the search path of {library.name}."


def _builder_paths(install: Install, library: Library, not_found: list[str]) -> Iterator[Finding]:
    search_path = library.elf.runpath or library.elf.rpath
    entries = [e or "(the working directory)" for e in search_path if not is_relocatable(e)]
    entries = [] if search_path == ("",) else entries
    entries += [name for name in library.elf.needed if "/" in name and not is_relocatable(name)]
    if not entries:
        return
    message = f"it looks for libraries outside the install, in {listing(entries)}"
    if not_found:
        message += f", and has no other way to find {listing(not_found)}"
    fix = f"Run {_REPAIR}, or link with search paths that start with $ORIGIN."
    yield install.finding("builder-path", error_if(bool(not_found)), library, message, fix)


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
    in_use = {lib for use in simulation.uses if use.matters for lib in use.load.scope}
    for library, binary in install.binary_of.items():
        names = [
            name
            for name in sorted(binary.library_names & versioned.keys())
            if name not in install.providers
            and not install.is_external(name)
            and versioned[name] not in (library.name, *binary.library_names)
        ]
        if names and library in in_use:
            shipped = listing(versioned[name] for name in names)
            message = f"it may open {listing(names)}, but the set has only {shipped}"
            fix = (
                "Make it open the versioned name, or ship a small library of the plain name that "
                "only links the real one. Preloading does not help, and a copy would load twice."
            )
            yield install.finding("dlopen-name", "warning", library, message, fix)
