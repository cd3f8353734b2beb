"""Whether each wheel's platform tag is true."""

from collections.abc import Iterator

from prodwheels import manylinux
from prodwheels.check.install import Install
from prodwheels.linkage import Library
from prodwheels.manylinux import Glibc
from prodwheels.scan import Binary, WheelReport
from prodwheels.wheelset.findings import Finding, error_if, listing

_ANY_SYSTEM: Glibc = (0, 0)
_NO_SYSTEM: Glibc = (1000, 0)


def check_tags(install: Install) -> Iterator[Finding]:
    for wheel, libraries in install.libraries.items():
        architectures = wheel.variant.architectures
        native = [library for library in libraries if library.elf.machine in architectures]
        for library in [one for one in libraries if one.elf.machine not in architectures][:1]:
            tags = listing(sorted(tag.platform for tag in wheel.tags))
            message = f"it is built for {library.elf.machine}, but the wheel is tagged {tags}"
            fix = "Give the wheel its true tag with `prodwheels repair`, or leave the file out."
            # Beside binaries of the right kind, it is likely meant for another machine.
            yield install.finding("platform-tag", error_if(not native), library, message, fix)
        if native and (promise := _promise(wheel)):
            yield from _too_new(install, wheel, native, *promise)
            yield from _only_on_some_systems(install, native, *promise)


def _only_on_some_systems(
    install: Install, native: list[Library], promised: Glibc, tag: str
) -> Iterator[Finding]:
    """auditwheel refuses these too. They work for most users, so they only warn."""
    for library in [library for library in native if library.elf.x86_level > 1][:1]:
        message = f"it needs an x86-64-v{library.elf.x86_level} CPU, which {tag} does not promise"
        fix = "Build it with -march=x86-64, on a system whose own libraries are built so."
        yield install.finding("platform-tag", "warning", library, message, fix)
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
    install: Install, wheel: WheelReport, native: list[Library], promised: Glibc, tag: str
) -> Iterator[Finding]:
    from_system = manylinux.system_libraries() - {library.elf.soname for library in native}
    floors = {library: _floors(library, from_system) for library in native}
    highest = {lib: max(needs.values(), default=_ANY_SYSTEM) for lib, needs in floors.items()}
    if not (culprits := [library for library in native if highest[library] > promised]):
        return
    worst = max(culprits, key=highest.__getitem__)
    needs = [need for need, floor in floors[worst].items() if floor == highest[worst]]
    message = f"it needs {_blamed(install.binary_of[worst], needs)}, which {tag} does not promise"
    if others := [library.name for library in culprits if library is not worst]:
        message += f"; too new as well: {listing(others)}"
    if shielded := _oldest_reached(install, wheel) >= highest[worst]:
        message += "; the wheels that require this one ask for a system that is new enough"
    true_tag = manylinux.platform_tag(floors[worst], worst.elf.machine)
    fix = f"Build on an older system, or tag the wheel {true_tag} with `prodwheels repair`."
    yield install.finding("platform-tag", error_if(not shielded), worst, message, fix)


def _promise(wheel: WheelReport) -> tuple[Glibc, str] | None:
    """The oldest system that the wheel's tags admit, and the tag that does."""
    glibcs = ((manylinux.parse_tag(tag.platform)[0], tag.platform) for tag in wheel.tags)
    return min(((glibc, tag) for glibc, tag in glibcs if glibc), default=None)


def _oldest_reached(install: Install, wheel: WheelReport) -> Glibc:
    """The oldest system onto which installing one of the set's packages brings a supplier."""
    packages = (other for other in install.wheels if other not in install.suppliers)
    promises = (_promise(other) for other in packages if wheel in install.pulled_in(other))
    return min(
        (promise[0] if promise else _ANY_SYSTEM for promise in promises), default=_ANY_SYSTEM
    )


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
