"""Whether undefined symbols and needed versions resolve, and to the library that was meant."""

from collections.abc import Container, Iterator

from prodwheels import manylinux
from prodwheels.binary import FormatError, Symbol
from prodwheels.check import system
from prodwheels.check.imports import ImportSimulation, Process, Use
from prodwheels.check.install import Install
from prodwheels.linkage import Library, closure
from prodwheels.wheelset.findings import Finding, error_if, listing

_Definitions = dict[str, list[tuple[Library, Symbol]]]

_REBUILD = "Build it against the very wheels that it ships with, and pin them."
# Every linker defines these in every file.
_LINKER_SYMBOLS = frozenset(("_init", "_fini", "_edata", "_end", "_etext", "__bss_start"))


def check_symbols(simulation: ImportSimulation) -> Iterator[Finding]:
    install = simulation.install
    wanted = {library: list(_references(install, library)) for library in install.wheel_of}
    names = {symbol.name for symbols in wanted.values() for symbol in symbols}
    definitions: _Definitions = {}
    for library, binary in install.binary_of.items():
        try:
            for symbol in binary.symbols.exported(names) if binary.symbols else ():
                definitions.setdefault(symbol.name, []).append((library, symbol))
        except FormatError as error:
            yield install.finding("damaged-elf", "error", library, error.message, error.hint)
    for use in simulation.uses:
        yield from _versions(install, use)
        yield from _unresolved(install, use, wanted, definitions)
    for process in simulation.processes:
        yield from _clashes(install, process)


def _references(install: Install, library: Library) -> Iterator[Symbol]:
    """Symbols with a system library's version are the platform tag's business."""
    symbols = install.binary_of[library].symbols
    for symbol in symbols.undefined() if symbols else ():
        if symbol.binding != "weak" and not manylinux.is_system_library(symbol.library):
            yield symbol


def _versions(install: Install, use: Use) -> Iterator[Finding]:
    new = set(use.load.new)
    for library, name, found, _ in use.load.links:
        if found and library in new:
            defined = found.elf.version_definitions
            if lacking := [v for v in library.elf.version_needs.get(name, ()) if v not in defined]:
                message = f"it needs version {listing(lacking)} of {name}, which {found.path} lacks"
                # The loader only warns of a library that has no versions at all.
                severity = error_if(use.matters and bool(defined))
                yield install.finding("missing-symbol", severity, library, message, _REBUILD)


def _unresolved(
    install: Install, use: Use, wanted: dict[Library, list[Symbol]], definitions: _Definitions
) -> Iterator[Finding]:
    process = use.process
    linked = set(use.load.scope)
    externals = {link.name for link in use.load.links if not link.found}
    if use.load.missing:  # Go on as if every shipped library were reached: that fault is told of.
        reachable = closure(use.load.scope, install.providers)
        linked, externals = linked.union(reachable.libraries), set(reachable.unresolved)
    if any(install.binary_of[library].symbols is None for library in linked):
        return  # Whatever is undefined may be in the library that could not be read.
    externals |= process.global_externals
    scopes = (linked, process.global_scope, process.imported if process.uses_global else ())
    for library in use.load.new:
        nowhere, elsewhere = [], {}
        for symbol in wanted[library]:
            definers = [lib for lib, s in definitions.get(symbol.name, ()) if _binds(symbol, s)]
            if symbol.library in externals or any(d in scope for scope in scopes for d in definers):
                continue
            if symbol.version or not system.may_define(externals, symbol.name):
                shown = f"{symbol.name}@{symbol.version}" if symbol.version else symbol.name
                if definers:
                    elsewhere[shown] = definers[0].name
                else:
                    nowhere.append(shown)
        if nowhere:
            message = f"it needs {listing(nowhere)}, which nothing in the set defines"
            fix = f"{_REBUILD} If a library was left out of the link, link it."
            yield install.finding("missing-symbol", error_if(use.matters), library, message, fix)
        if elsewhere:
            owners = listing(elsewhere.values())
            message = f"it needs {listing(elsewhere)} from {owners}, which it does not link"
            fix = f"Link {owners}, or preload it globally."
            # A plug-in may count on whatever opens it.
            severity = error_if(use.role == "import")
            yield install.finding("missing-symbol", severity, library, message, fix)


def _binds(reference: Symbol, definition: Symbol) -> bool:
    if not reference.version:
        return not definition.hidden
    return definition.version in ("", reference.version)


def _clashes(install: Install, process: Process) -> Iterator[Finding]:
    """A global library's symbol takes the place of the same name in all that is loaded later."""
    first: dict[str, tuple[Library, Symbol]] = {}
    for library in process.loader.loaded if process.global_scope else ():
        is_global = library in process.global_scope
        captured: dict[Library, list[Symbol]] = {}
        for symbol in _strong_exports(install, library, None if is_global else first):
            owner, earlier = first.setdefault(symbol.name, (library, symbol))
            can_be_captured = not (library.elf.symbolic or symbol.protected)
            if owner is not library and can_be_captured and _binds(symbol, earlier):
                captured.setdefault(owner, []).append(symbol)
        for owner, symbols in captured.items():
            state = [s.name for s in symbols if s.is_data and library.elf.is_writable(s.address)]
            names = listing((*state, *(symbol.name for symbol in symbols)))
            effect = "both use, and may destroy, one variable" if state else "its own are not used"
            message = f"{owner.name} is loaded globally and exports {names} too, so {effect}"
            fix = f"Hide those symbols in one of them, or preload {owner.name} locally."
            yield install.finding("symbol-clash", error_if(bool(state)), library, message, fix)


def _strong_exports(
    install: Install, library: Library, only: Container[str] | None
) -> Iterator[Symbol]:
    """Weak and unique symbols are C++'s inline functions and their statics, meant to be merged."""
    symbols = install.binary_of[library].symbols
    try:
        for symbol in symbols.exported(only) if symbols else ():
            if symbol.binding == "global" and symbol.name not in _LINKER_SYMBOLS:
                yield symbol
    except FormatError:
        return  # Reported once already.
