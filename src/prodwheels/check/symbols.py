"""Whether undefined symbols and needed versions resolve, and to the library that was meant."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from prodwheels import manylinux
from prodwheels.binary import FormatError, Symbol
from prodwheels.check import system
from prodwheels.check.clashes import check_clashes
from prodwheels.check.imports import ImportSimulation
from prodwheels.check.install import Install
from prodwheels.check.uses import Use
from prodwheels.linkage import Library, closure
from prodwheels.linkage.clashes import binds
from prodwheels.wheelset.findings import Finding, error_if, listing

_Definitions = dict[str, list[tuple[Library, Symbol]]]

_REBUILD = "Build it against the very wheels that it ships with, and pin them."
_IF_OPENED = ", which matters only if that file is opened"


class _Failure(NamedTuple):
    use: Use
    library: Library
    message: str
    fix: str
    is_fatal: bool  # To the load, and whatever opens the file.
    is_unlinked: bool = False  # The symbols are in the set.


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
    failures = [
        failure
        for use in simulation.uses
        for failure in (*_versions(use), *_unresolved(install, use, wanted, definitions))
    ]
    failing = {failure.use.library for failure in failures}
    working = {
        _family(u.library) for u in simulation.uses if u.library not in failing and u.matters
    }
    for failure in failures:
        use, library, message, fix, is_fatal, _ = failure
        is_error = is_fatal and use.matters
        if is_error and not install.strict:
            is_error = _will_be_met(simulation, failure, _family(use.library) in working)
        cause = ""
        if not is_error:
            cause = f"symbols do not resolve in {install.wheel_of[library].name}{_IF_OPENED}"
        yield install.finding("missing-symbol", error_if(is_error), library, message, fix, cause)
    yield from check_clashes(simulation)


def _family(library: Library) -> str:
    """The name that a library shares with its alternatives.

    Alternatives differ in a number: libops_torch28.so and libops_torch29.so.
    """
    folder, file = posixpath.split(library.path)
    return posixpath.join(folder, re.sub(r"\d+", "0", file))


def _will_be_met(simulation: ImportSimulation, failure: _Failure, has_alternative: bool) -> bool:
    """Whether a user meets a failure. No guard excuses a file that does not fit what it links."""
    use, weigher = failure.use, simulation.weigher
    if simulation.install.wheel_of[use.library] is not use.process.wheel:
        return True
    packages = (simulation.packages[wheel] for wheel in use.process.packages)
    if failure.is_unlinked and any(package.imports_globally for package in packages):
        return False
    # A module that links nothing of the set takes its symbols from a host, which may be absent.
    is_for_a_host = len(use.load.scope) == 1 and use.library in simulation.install.extensions
    if is_for_a_host and weigher.is_optional_module(use.process.wheel, use):
        return False
    if has_alternative:
        return weigher.is_opened_on_import(use.library)
    return use.role == "import" or weigher.is_opened(use.library)


def _references(install: Install, library: Library) -> Iterator[Symbol]:
    """The undefined symbols to resolve.

    Symbols with a system library's version are the platform tag's business.
    """
    symbols = install.binary_of[library].symbols
    for symbol in symbols.undefined() if symbols else ():
        is_systems = symbol.library and manylinux.is_system_library(symbol.library)
        if symbol.binding != "weak" and not is_systems:
            yield symbol


def _versions(use: Use) -> Iterator[_Failure]:
    new = set(use.load.new)
    for library, name, found, _ in use.load.links:
        if found and library in new:
            defined = found.elf.version_definitions
            if lacking := [v for v in library.elf.version_needs.get(name, ()) if v not in defined]:
                message = f"it needs version {listing(lacking)} of {name}, which {found.path} lacks"
                # The loader only warns of a library that has no versions at all.
                yield _Failure(use, library, message, _REBUILD, bool(defined))


def _unresolved(
    install: Install, use: Use, wanted: dict[Library, list[Symbol]], definitions: _Definitions
) -> Iterator[_Failure]:
    process = use.process
    linked = set(use.load.scope)
    externals = {link.name for link in use.load.links if not link.found}
    if use.load.missing:  # Go on as if every shipped library were reached: that fault is told of.
        reachable = closure(use.load.scope, install.providers)
        linked, externals = linked.union(reachable.libraries), set(reachable.unresolved)
    if any(install.binary_of[library].symbols is None for library in linked):
        return  # Whatever is undefined may be in the library that could not be read.
    externals |= process.global_externals
    visible = linked.union(process.global_scope, process.imported if process.uses_global else ())
    for library in use.load.new:
        nowhere, elsewhere = [], {}
        for symbol in wanted[library]:
            definers = [lib for lib, s in definitions.get(symbol.name, ()) if binds(symbol, s)]
            if not visible.isdisjoint(definers) or symbol.library in externals:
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
            yield _Failure(use, library, message, fix, True)
        if elsewhere:
            owners = listing(elsewhere.values())
            message = f"it needs {listing(elsewhere)} from {owners}, which it does not link"
            fix = f"Link {owners}, or preload it globally."
            # A plug-in may count on whatever opens it.
            yield _Failure(use, library, message, fix, use.role == "import", is_unlinked=True)
