"""What is in the set and is not read: the binaries of Windows and macOS, and source archives."""

from collections.abc import Iterator, Sequence

from prodwheels.check.install import Install
from prodwheels.scan import WheelReport
from prodwheels.scan.other_systems import OTHER_SYSTEMS
from prodwheels.scan.sdist import Sdist
from prodwheels.wheelset.findings import Finding

_MODULES = (".pyd", "-darwin.so")


def check_other_systems(install: Install) -> Iterator[Finding]:
    """Announce Windows and macOS binaries as unchecked.

    Beside a wheel for Linux, they are only data, as the launchers in setuptools are.
    """
    is_linux = any(wheel.variant.is_linux for wheel in install.wheels)
    for wheel in install.wheels:
        for path, what in other_systems_in(wheel):
            if wheel.variant.is_linux and not wheel.binaries and path.endswith(_MODULES):
                message = f"{what}, but the wheel is tagged for Linux, and has none for it"
                fix = "Build the wheel on Linux, or give it the right platform tag."
                yield Finding("platform-tag", "error", wheel.path.name, path, message, fix)
            elif not wheel.variant.is_linux and (wheel.variant.systems or not is_linux):
                message = f"{what}, so its libraries, symbols and GPU code were not checked"
                fix = "Import it on that system, or check it with delvewheel or delocate."
                yield Finding("unchecked", "warning", wheel.path.name, path, message, fix)


def other_systems_in(wheel: WheelReport) -> list[tuple[str, str]]:
    """Each binary for Windows or macOS, and which it is."""
    return [(path, message) for path, message, _ in wheel.unread if message in OTHER_SYSTEMS]


def announce_sdists(sdists: Sequence[Sdist]) -> Iterator[Finding]:
    for sdist in sdists:
        message = "it is a source distribution, so what pip builds from it was not checked"
        if not sdist.metadata:
            message += f", nor what it requires: {sdist.why_unread}"
        fix = "Build it with `pip wheel --no-deps`, and check that wheel with the others."
        yield Finding("unchecked", "warning", sdist.path.name, "", message, fix)
