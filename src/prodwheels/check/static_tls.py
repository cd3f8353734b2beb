"""Whether the libraries of an import fit in the loader's reserve of static TLS.

Thread-local variables that are reached by the initial-exec model lie at a fixed distance from the
thread pointer. A library that is opened after the program has started takes that room, for all of
its variables, from one small reserve.
"""

from collections.abc import Iterable, Iterator

from prodwheels.check.imports import ImportSimulation
from prodwheels.check.install import Install
from prodwheels.linkage import Library
from prodwheels.wheelset.findings import Finding, error_if, listing

_GLIBC_RESERVE = 1664
_PADDING = 64  # What the program's own block may leave unused.
_FIX = (
    "Compile it with -ftls-model=global-dynamic, and without tls_model attributes (for jemalloc, "
    "--disable-initial-exec-tls). Until then, users can load it with LD_PRELOAD."
)


def check_static_tls(simulation: ImportSimulation) -> Iterator[Finding]:
    install = simulation.install
    static = _needing_static_tls(install)
    told: set[Library] = set()
    loads = [(process.imported, True) for process in simulation.processes]
    loads += [
        (frozenset(use.load.scope), False) for use in simulation.uses if use.role != "program"
    ]
    for loaded, is_import in loads:
        takers = sorted(static & loaded, key=lambda one: (-one.elf.tls_size, one.path))
        if takers and takers[0] not in told and (cause := _overflow(install, takers)):
            told.add(takers[0])
            message = cause if is_import else f"{cause}; it works only if a program starts with it"
            yield install.finding("static-tls", error_if(is_import), takers[0], message, _FIX)


def _overflow(install: Install, takers: list[Library]) -> str:
    """Why libraries, the largest first, do not fit; or "" if they do."""
    largest, *others = takers
    message = f"{largest.name} takes {largest.elf.tls_size:,} bytes of static TLS"
    if install.wheel_of[largest].variant.systems == {"musl"}:
        return f"{message}, and musl has none for a library that is opened later"
    total = sum(library.elf.tls_size for library in takers)
    if total <= _GLIBC_RESERVE + _PADDING:
        return ""
    if others:
        message += f", {total:,} together with {listing(library.name for library in others)}"
    return (
        f"{message}, and glibc keeps about {_GLIBC_RESERVE:,} for all that is opened later: "
        "'cannot allocate memory in static TLS block'"
    )


def _needing_static_tls(install: Install) -> set[Library]:
    """The flag DF_STATIC_TLS cannot tell: it marks the user of a variable, and not its owner."""
    found: set[Library] = set()
    for library, binary in install.binary_of.items():
        if library.elf.kind == "shared" and binary.symbols and binary.symbols.initial_exec:
            has_own, names = binary.symbols.static_tls_needs()
            found.update([library] if has_own else [])
            if names:
                found.update(_owners(install, install.loader().load(library.path).scope, names))
    return {library for library in found if library.elf.tls_size}


def _owners(install: Install, scope: Iterable[Library], names: list[str]) -> Iterator[Library]:
    for library in scope:
        symbols = install.binary_of[library].symbols
        if library.elf.tls_size and symbols and symbols.defines(*names):
            yield library
