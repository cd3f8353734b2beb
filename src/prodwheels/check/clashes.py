"""Symbols that two libraries both export, where the wrong one's may be used."""

from collections.abc import Iterator

from prodwheels.check.expected import stem_of
from prodwheels.check.imports import ImportSimulation
from prodwheels.check.install import Install
from prodwheels.check.uses import Process
from prodwheels.linkage import Library
from prodwheels.linkage.clashes import Clash, find_clashes, strong_exports
from prodwheels.linkage.runtimes import unique_runtime
from prodwheels.wheelset.findings import Finding, error_if

# Only the whole of libstdc++ has these. Red Hat's partial static copy, in manylinux, does not.
_CXX_RUNTIME = ("_ZNSt6locale7classicEv", "_ZNSt6locale5_ImplC2Em", "_ZNSt8ios_base4InitC1Ev")


def check_clashes(simulation: ImportSimulation) -> Iterator[Finding]:
    install = simulation.install
    examined: dict[tuple[Library, ...], set[Library]] = {}
    for process in sorted(simulation.processes, key=lambda process: len(process.packages)):
        if not (scope := tuple(process.global_scope)):
            continue
        own = process.loader.loaded
        done = examined.setdefault(scope, set())
        later = [] if done else _loaded_by_others(simulation, process)
        loaded = [lib for lib in (*own, *later) if lib in process.global_scope or lib not in done]
        done.update(own[max(map(own.index, scope)) :])
        found = find_clashes(loaded, process.global_scope, lambda x: install.binary_of[x].symbols)
        for clash in found:
            if clash.library not in later:
                yield _within_one_import(install, clash)
            elif not _are_copies(clash):
                yield _between_packages(simulation, process, clash)
    yield from _exported_runtimes(simulation)


def _loaded_by_others(simulation: ImportSimulation, process: Process) -> list[Library]:
    """What the imports that do not bring this one's global libraries would add to it."""
    others = (p for p in simulation.processes if process.global_scope.keys() - p.imported)
    libraries = {library for other in others for library in other.imported}
    new = [lib for lib in libraries - set(process.loader.loaded) if not _is_reused(process, lib)]
    tables = {
        lib: simulation.install.binary_of[lib].symbols for lib in (*process.global_scope, *new)
    }
    exported = {
        symbol.name.encode()
        for library in (process.global_scope if new else ())
        for symbol in strong_exports(tables[library])
    }
    # Splitting a string table is far quicker than decoding its symbols.
    alike = (x for x in new if (t := tables[x]) and not exported.isdisjoint(t.names.split(b"\0")))
    return sorted(alike, key=lambda library: library.path)


def _is_reused(process: Process, library: Library) -> bool:
    return bool(library.elf.soname and process.loader.named(library.elf.soname))


def _are_copies(clash: Clash) -> bool:
    """Whether two libraries are copies of one, which `duplicate-library` reports."""
    names = (clash.library.name, clash.owner.name)
    return len(set(map(stem_of, names))) == 1 or all(map(unique_runtime, names))


def _within_one_import(install: Install, clash: Clash) -> Finding:
    is_error = clash.is_harmful and (install.strict or _destroyed_twice(install, clash))
    cause = f"{clash.owner.name} is loaded globally, and its symbols replace other libraries' own"
    return install.finding(
        "symbol-clash", error_if(is_error), clash.library, clash.message, clash.fix, cause
    )


def _between_packages(simulation: ImportSimulation, process: Process, clash: Clash) -> Finding:
    install = simulation.install
    first, second = process.wheel, install.wheel_of[clash.library]
    when = f"if {second.name} is imported after {first.name}"
    meet = _destroyed_twice(install, clash) and (
        simulation.may_import(first, second) or simulation.may_import(second, first)
    )
    cause = f"{clash.owner.name} is loaded globally, and replaces other libraries' symbols {when}"
    message = f"{clash.message}, {when}"
    return install.finding("symbol-clash", error_if(meet), clash.library, message, clash.fix, cause)


def _destroyed_twice(install: Install, clash: Clash) -> bool:
    """Each of two libraries constructs what it takes for its own object, and frees it at exit."""
    tables = (install.binary_of[library].symbols for library in (clash.library, clash.owner))
    return clash.is_harmful and all(
        symbols and any(symbol.name == "__cxa_atexit" for symbol in symbols.undefined())
        for symbols in tables
    )


def _exported_runtimes(simulation: ImportSimulation) -> Iterator[Finding]:
    install = simulation.install
    cause = (
        "libstdc++ is linked statically and exported, so streams and locales can fail or crash "
        "once another C++ library is loaded"
    )
    fix = "Link with -Wl,--exclude-libs,ALL, or without -static-libstdc++."
    for library in simulation.in_use:
        symbols = install.binary_of[library].symbols
        if not symbols or library.elf.kind != "shared" or stem_of(library.name) == "stdc++":
            continue
        if _CXX_RUNTIME[0].encode() in symbols.names and symbols.defines(*_CXX_RUNTIME):
            yield install.finding("exported-runtime", "warning", library, cause, fix, cause)
