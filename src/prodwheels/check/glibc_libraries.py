"""Functions that glibc 2.34 moved into libc, used without linking the library that had them."""

import re
from collections.abc import Container, Iterator

from prodwheels.binary import Symbol, short_name
from prodwheels.check.imports import ImportSimulation, Use
from prodwheels.check.install import Install
from prodwheels.check.tags import oldest_glibc, oldest_glibc_in_use, oldest_glibc_reached
from prodwheels.linkage import Library
from prodwheels.manylinux import Glibc, minimum_glibc
from prodwheels.wheelset.findings import Finding, error_if, listing

_MERGED: Glibc = (2, 34)
# A library, its functions, and the first glibc that has them in libc.
_HOMES: tuple[tuple[str, str, Glibc], ...] = (
    ("librt.so.1", r"clock_(gettime|settime|getres|getcpuclockid|nanosleep)", (2, 17)),
    ("librt.so.1", r"shm_(open|unlink)|timer_(create|delete|[gs]ettime|getoverrun)", _MERGED),
    ("librt.so.1", r"mq_(open|close|unlink|notify|[gs]etattr|(timed)?(send|receive))", _MERGED),
    (
        "librt.so.1",
        r"(aio_(read|write|error|return|cancel|fsync|suspend)|lio_listio)(64)?",
        _MERGED,
    ),
    ("libanl.so.1", r"getaddrinfo_a|gai_(cancel|error|suspend)", _MERGED),
    ("libutil.so.1", r"openpty|forkpty|login_tty", _MERGED),
    ("libdl.so.2", r"dl(m?open|close|v?sym|error|addr1?|info)", _MERGED),
    ("libpthread.so.0", r"sem_(init|open|close|destroy|post|(try|timed)?wait)", _MERGED),
    (
        "libpthread.so.0",
        r"pthread_(create|join|detach|once|cancel|key_\w+|[gs]etspecific|mutexattr_\w+"
        r"|mutex_(try|timed)lock|(rwlock|spin|barrier)_\w+)",
        _MERGED,
    ),
)
_ANY = re.compile("|".join(pattern for _, pattern, _ in _HOMES))
# Python links these itself, on such a system, so they are in its global scope.
_IN_PYTHON = frozenset(("libutil.so.1", "libdl.so.2", "libpthread.so.0"))
_BRINGS = {"librt.so.1": "libpthread.so.0", "libanl.so.1": "libpthread.so.0"}


def check_glibc_libraries(
    simulation: ImportSimulation, in_use: Container[Library]
) -> Iterator[Finding]:
    install = simulation.install
    for use in simulation.uses:
        for library in use.load.new:
            promise = oldest_glibc(install.wheel_of[library])
            if promise and promise[0] < _MERGED:
                yield from _unlinked(install, use, library, in_use, *promise)


def _unlinked(
    install: Install,
    use: Use,
    library: Library,
    in_use: Container[Library],
    promised: Glibc,
    tag: str,
) -> Iterator[Finding]:
    symbols = install.binary_of[library].symbols
    linked = {link.name for link in use.load.links} | use.process.global_externals
    linked |= {_BRINGS[name] for name in linked if name in _BRINGS}
    # A version that is too new is the tag's fault, which linking would not fix.
    names = [
        symbol.name
        for symbol in (symbols.undefined() if symbols else ())
        if _ANY.fullmatch(symbol.name) and symbol.binding != "weak"
        if not symbol.version or _is_promised(symbol, library, promised)
    ]
    lacking: dict[tuple[str, Glibc], list[str]] = {}
    for home, pattern, merged in _HOMES if names else ():
        if home not in linked and max(promised, oldest_glibc_in_use(install)) < merged:
            lacking.setdefault((home, merged), []).extend(
                filter(re.compile(pattern).fullmatch, names)
            )
    for (home, merged), wanted in lacking.items():
        is_masked = home in _IN_PYTHON and use.role != "program"
        if is_masked and (library in install.extensions or not install.strict):
            continue
        if wanted := _not_in_scope(install, use, wanted):
            cause = (
                f"it does not link {home}, which glibc before {merged[0]}.{merged[1]} "
                f"needs for some of its functions, and {tag} admits such systems"
            )
            if is_masked:
                cause += "; Python has it loaded, but another program may not"
            message = f"{cause}: {listing(wanted)}"
            is_reached = oldest_glibc_reached(install, install.wheel_of[library]) < merged
            severity = error_if(is_reached and not is_masked and library in in_use)
            fix = f"Link it with -l{short_name(home)}, on a system as old as its tag."
            yield install.finding("platform-tag", severity, library, message, fix, cause)


def _is_promised(symbol: Symbol, library: Library, promised: Glibc) -> bool:
    floor = minimum_glibc(symbol.version, library.elf.machine)
    return symbol.library == "libc.so.6" and bool(floor and floor <= promised)


def _not_in_scope(install: Install, use: Use, names: list[str]) -> list[str]:
    left = set(names)
    for other in (*use.load.scope, *use.process.global_scope):
        if left and (symbols := install.binary_of[other].symbols):
            left -= symbols.defines(*left)
    return sorted(left)
