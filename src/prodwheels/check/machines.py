"""What a binary asks of the machine that its tag does not say: CPU level, page size and stack."""

from collections.abc import Container, Iterator

from prodwheels.binary import Elf
from prodwheels.check.install import Install
from prodwheels.check.tags import oldest_glibc
from prodwheels.linkage import Library
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, error_if

_LARGEST_PAGE = {"aarch64": 1 << 16, "ppc64le": 1 << 16}
_IGNORES_ALIGNMENT = (2, 35)  # From this glibc on, only the addresses count.


def check_machines(install: Install, in_use: Container[Library]) -> Iterator[Finding]:
    for wheel, libraries in install.libraries.items():
        for library in libraries:
            yield from _stack(install, library, in_use)
            if library.elf.machine in wheel.variant.architectures:
                yield from _cpu_level(install, wheel, library)
                yield from _page_size(install, wheel, library, in_use)


def _stack(install: Install, library: Library, in_use: Container[Library]) -> Iterator[Finding]:
    elf = library.elf
    if elf.kind == "shared" and elf.executable_stack and not elf.problems:
        message = "it asks for an executable stack, so glibc 2.41 and later refuse to load it"
        fix = "Link it with -Wl,-z,noexecstack, or run patchelf --clear-execstack on it."
        is_refused = library in in_use and install.wheel_of[library].variant.systems != {"musl"}
        yield install.finding(
            "exec-stack", error_if(install.strict or is_refused), library, message, fix
        )


def _cpu_level(install: Install, wheel: WheelReport, library: Library) -> Iterator[Finding]:
    """Warn of code that needs a newer CPU than the tag promises.

    auditwheel refuses a needed level too. It works for most users, so it only warns.
    """
    elf, promise = library.elf, oldest_glibc(wheel)
    if not promise and wheel.variant.systems != {"musl"}:
        return
    if elf.x86_level > 1:
        message = f"it needs an x86-64-v{elf.x86_level} CPU, which its tag does not promise"
        fix = "Build it with -march=x86-64, on a system whose own libraries are built so."
    elif install.binary_of[library].has_unguarded_avx:
        kind = f"x86-64-v{elf.x86_level_used}" if elf.x86_level_used else "AVX"
        message = (
            f"it has {kind} instructions, which its tag does not promise, "
            "and no test of the CPU: on an older one, running them gives SIGILL"
        )
        fix = "Build it with -march=x86-64-v2 or lower, and not with -march=native."
    else:
        return
    yield install.finding("platform-tag", "warning", library, message, fix)


def _page_size(
    install: Install, wheel: WheelReport, library: Library, in_use: Container[Library]
) -> Iterator[Finding]:
    page, promise = _LARGEST_PAGE.get(library.elf.machine), oldest_glibc(wheel)
    if not page or library.elf.problems:
        return
    is_misplaced = _is_misplaced(library.elf, page)
    is_old = bool(promise and promise[0] < _IGNORES_ALIGNMENT) and library.elf.kind == "shared"
    if is_misplaced or (is_old and any(load.align % page for load in library.elf.loads)):
        message = (
            f"its segments are not aligned to {page >> 10} KiB, so it does not load "
            f"on {library.elf.machine} kernels with pages of that size, such as RHEL 8's"
        )
        fix = f"Link it with -Wl,-z,max-page-size={page}, and give patchelf --page-size {page}."
        # If nothing else in the wheel is known to be loaded, it is there to be.
        others = (other for other in install.libraries[wheel] if other in in_use)
        matters = library in in_use or install.strict or not any(others)
        severity = error_if(matters and library.elf.kind == "shared")
        yield install.finding("platform-tag", severity, library, message, fix)


def _is_misplaced(elf: Elf, page: int) -> bool:
    return any((load.address - load.offset) % page for load in elf.loads)
