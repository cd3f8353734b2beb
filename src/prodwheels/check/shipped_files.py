"""Files that no import loads, and that fail when they are used: programs and build files."""

import posixpath
from collections.abc import Iterator

from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, listing


def check_programs(wheel: WheelReport) -> Iterator[Finding]:
    """Warn of programs with no execute bit.

    Only a warning: a package may set the bit itself, where it may write.
    """
    modes = {member.name: member.mode for member in wheel.members}
    for binary in wheel.binaries:
        is_native = binary.elf.machine in wheel.variant.architectures or not wheel.variant.systems
        is_program = binary.elf.is_program(posixpath.basename(binary.path))
        if is_program and is_native and not modes[binary.path] & 0o111:
            message = "it is a program with no execute bit, so running it gives 'Permission denied'"
            fix = "chmod +x it before the wheel is packed, or run `prodwheels repair`."
            yield Finding("not-executable", "warning", wheel.path.name, binary.path, message, fix)


def check_build_files(wheel: WheelReport) -> Iterator[Finding]:
    for path, absolute in wheel.absolute_paths.items():
        kind, start = (
            ("pkg-config", "${pcfiledir}")
            if path.endswith(".pc")
            else ("CMake", "${CMAKE_CURRENT_LIST_DIR}")
        )
        cause = f"a build that uses this {kind} file gets paths of the build machine"
        message = f"{cause}: {listing(absolute, 2)}"
        fix = f"Write paths from {start}, and name other packages instead of their files."
        yield Finding("builder-path", "warning", wheel.path.name, path, message, fix, cause)
