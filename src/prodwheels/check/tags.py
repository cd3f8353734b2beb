"""Whether each wheel's platform tag is true of the architecture and the system's libraries."""

import re
from collections.abc import Container, Iterator

from prodwheels import manylinux
from prodwheels.check.install import Install
from prodwheels.check.unread import other_systems_in
from prodwheels.linkage import Library
from prodwheels.manylinux import Glibc
from prodwheels.scan import Binary, WheelReport
from prodwheels.wheelset.findings import Finding, error_if, listing

_ANY_SYSTEM: Glibc = (0, 0)
_NO_SYSTEM: Glibc = (1000, 0)
_MUSL = re.compile(r"(libc\.musl|ld-musl)-\w+\.so\.1")
# musl has no symbol versions. These came after 1.1; 32-bit systems got a 64-bit time_t with them.
_SINCE_MUSL_1_2 = re.compile(r"reallocarray|gettid|qsort_r|statx|pthread_getname_np|__\w+_time64")


def check_tags(install: Install, in_use: Container[Library]) -> Iterator[Finding]:
    for wheel, libraries in install.libraries.items():
        native = [lib for lib in libraries if _is_native(lib, wheel)]
        # A strict check holds every file to the tag, also a program.
        used = install.wheel_of if install.strict else in_use
        yield from _foreign(install, wheel, native, used)
        yield from _other_libc(install, wheel, native, used)
        if native and (promise := oldest_glibc(wheel)):
            yield from _too_new(install, wheel, native, used, *promise)
            yield from _only_on_some_systems(install, native, *promise)
        elif any(tag.platform.startswith("musllinux_1_1_") for tag in wheel.tags):
            yield from _too_new_for_musl(install, native, used)


def oldest_glibc(wheel: WheelReport) -> tuple[Glibc, str] | None:
    """The oldest glibc that the wheel's tags admit, and the tag that does."""
    glibcs = ((manylinux.parse_tag(tag.platform)[0], tag.platform) for tag in wheel.tags)
    return min(((glibc, tag) for glibc, tag in glibcs if glibc), default=None)


def oldest_glibc_reached(install: Install, wheel: WheelReport) -> Glibc:
    """The oldest system onto which installing one of the set's packages brings a supplier."""
    packages = (other for other in install.wheels if other not in install.suppliers)
    users = {other for other in install.wheels if wheel in install.pulled_in(other)}

    def floor(package: WheelReport) -> Glibc:
        # pip cannot install it on a system that a wheel between the two refuses.
        between = () if install.strict else users.intersection(install.pulled_in(package)) - {wheel}
        promises = filter(None, map(oldest_glibc, (package, *between)))
        return max((glibc for glibc, _ in promises), default=_ANY_SYSTEM)

    return min(map(floor, users.intersection(packages)), default=_ANY_SYSTEM)


def oldest_glibc_in_use(install: Install) -> Glibc:
    """The oldest glibc that users are taken to have.

    No current build of Python runs on an older one, so only a strict check goes further back.
    """
    return _ANY_SYSTEM if install.strict else (2, 17)


def _is_native(library: Library, wheel: WheelReport) -> bool:
    return wheel.variant.is_linux and library.elf.machine in wheel.variant.architectures


def _platforms(wheel: WheelReport) -> str:
    return listing(sorted(tag.platform for tag in wheel.tags))


def _foreign(
    install: Install, wheel: WheelReport, native: list[Library], used: Container[Library]
) -> Iterator[Finding]:
    libraries = install.libraries[wheel]
    foreign = [library for library in libraries if not _is_native(library, wheel)]
    if not foreign:
        return
    library = next((library for library in foreign if library in used), foreign[0])
    message = f"it is built for {library.elf.machine}, but the wheel is tagged {_platforms(wheel)}"
    fix = "Give the wheel the right platform tag with `prodwheels repair`, or leave the file out."
    if wheel.variant.is_linux or install.strict:
        is_error = not native  # Beside binaries of the right kind, it is meant for another machine.
    else:
        # A wheel with binaries for several platforms chooses among them.
        chooses = other_systems_in(wheel) or len({one.elf.machine for one in libraries}) > 1
        is_error = not chooses and (library in used or bool(wheel.variant.systems))
    yield install.finding("platform-tag", error_if(is_error), library, message, fix)


def _other_libc(
    install: Install, wheel: WheelReport, native: list[Library], used: Container[Library]
) -> Iterator[Finding]:
    """A plain `linux` tag promises neither glibc nor musl."""
    families = {tag.platform.partition("linux")[0] for tag in wheel.tags}
    for library in native:
        needed = library.elf.needed
        if "musl" in families and "libc.so.6" in needed:
            libc, image = "glibc", "musllinux"
        elif "many" in families and any(map(_MUSL.fullmatch, needed)):
            libc, image = "musl", "manylinux"
        else:
            continue
        message = f"it is linked against {libc}, but the wheel is tagged {_platforms(wheel)}"
        fix = f"Build it in a {image} image, or give the wheel the right platform tag."
        yield install.finding("platform-tag", error_if(library in used), library, message, fix)


def _too_new_for_musl(
    install: Install, native: list[Library], used: Container[Library]
) -> Iterator[Finding]:
    for library in native:
        symbols = install.binary_of[library].symbols
        strong = (s.name for s in (symbols.undefined() if symbols else ()) if s.binding != "weak")
        names = set(filter(_SINCE_MUSL_1_2.fullmatch, strong))
        for other in native:
            if names and (theirs := install.binary_of[other].symbols):
                names -= theirs.defines(*names)
        if names:
            message = f"it needs {listing(sorted(names))}, which musllinux_1_1 does not promise"
            fix = "Build on an older system, or tag the wheel musllinux_1_2."
            yield install.finding("platform-tag", error_if(library in used), library, message, fix)


def _only_on_some_systems(
    install: Install, native: list[Library], promised: Glibc, tag: str
) -> Iterator[Finding]:
    """Warn of symbols that only some systems have.

    auditwheel refuses these too. They work for most users, so they only warn.
    """
    for library in native:
        unpromised = {
            symbol: name
            for name in library.elf.needed
            if manylinux.is_system_library(name) and name not in install.providers
            for symbol, floor in manylinux.symbol_floors(name).items()
            if (floor or _NO_SYSTEM) > promised
        }
        symbols = install.binary_of[library].symbols
        used = symbols.undefined() if symbols and unpromised else ()
        # One with a version is judged by that.
        plain = (symbol for symbol in used if not symbol.version and symbol.binding != "weak")
        if names := [symbol.name for symbol in plain if symbol.name in unpromised]:
            owner = unpromised[names[0]]
            message = f"it needs {listing(names)} from {owner}, which {tag} does not promise"
            fix = f"Do without those symbols, or link {owner} statically."
            yield install.finding("platform-tag", "warning", library, message, fix)


def _too_new(
    install: Install,
    wheel: WheelReport,
    native: list[Library],
    used: Container[Library],
    promised: Glibc,
    tag: str,
) -> Iterator[Finding]:
    from_system = manylinux.system_libraries() - {library.elf.soname for library in native}
    floors = {library: _floors(library, from_system) for library in native}
    highest = {lib: max(needs.values(), default=_ANY_SYSTEM) for lib, needs in floors.items()}
    if not (culprits := [library for library in native if highest[library] > promised]):
        return
    worst = max(culprits, key=lambda library: (library in used, highest[library]))
    needs = [need for need, floor in floors[worst].items() if floor == highest[worst]]
    message = f"it needs {_blamed(install.binary_of[worst], needs)}, which {tag} does not promise"
    if others := [library.name for library in culprits if library is not worst]:
        message += f"; too new as well: {listing(others)}"
    is_bygone = highest[worst] <= oldest_glibc_in_use(install)
    if shielded := oldest_glibc_reached(install, wheel) >= highest[worst]:
        message += "; the wheels that require this one ask for a system that is new enough"
    elif is_bygone:
        message += "; that matters only on a system older than CentOS 7"
    elif worst not in used:
        message += "; no import loads it, so it fails only where it is run or opened"
    newest = max(culprits, key=highest.__getitem__)
    true_tag = manylinux.platform_tag(floors[newest], newest.elf.machine)
    fix = f"Build on an older system, or tag the wheel {true_tag} with `prodwheels repair`."
    severity = error_if(worst in used and not shielded and not is_bygone)
    yield install.finding("platform-tag", severity, worst, message, fix)


def _floors(library: Library, from_system: frozenset[str]) -> dict[str, Glibc]:
    elf = library.elf
    names = [name for name in elf.needed if name in from_system]
    versions = [version for name in names for version in elf.version_needs.get(name, ())]
    return {
        need: manylinux.minimum_glibc(need, elf.machine) or _NO_SYSTEM
        for need in (*names, *filter(manylinux.is_system_version, versions))
    }


def _blamed(binary: Binary, needs: list[str]) -> str:
    """The needs, by the symbols that cause them where there are any."""
    symbols = binary.symbols.undefined() if binary.symbols else ()
    causes = [f"{symbol.name}@{symbol.version}" for symbol in symbols if symbol.version in needs]
    return listing(sorted(causes, key=len) or needs, 3)
