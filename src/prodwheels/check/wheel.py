"""Files that are damaged or unreadable."""

from collections.abc import Iterator
from itertools import islice

from prodwheels.archive.zipformat import DESCRIPTOR_FLAG
from prodwheels.check.model import Code
from prodwheels.scan import WheelReport
from prodwheels.scan.other_systems import OTHER_SYSTEMS
from prodwheels.wheelset.findings import Finding, Severity

REPACK = "Download or build the wheel again; `prodwheels pack` writes a sound archive."
_RELINK = "Link it again. If a tool such as patchelf edited it, use a newer one."
_STALE = "a file's size or hash is not the one in RECORD, so it was changed after packing"
_MAX_ARCHIVE_PROBLEMS = 20
_MAX_STALE = 10_000

_Fault = tuple[Code, Severity, str, str, str]


def check_wheel(wheel: WheelReport) -> Iterator[Finding]:
    for code, severity, file, message, fix in _damage(wheel):
        yield Finding(code, severity, wheel.path.name, file, message, fix)
    stale = {problem.member: problem.message for problem in wheel.problems if problem.is_stale}
    for file, message in islice(stale.items(), _MAX_STALE):
        yield Finding("damaged-archive", "error", wheel.path.name, file, message, REPACK, _STALE)


def _damage(wheel: WheelReport) -> Iterator[_Fault]:
    problems = [problem for problem in wheel.problems if not problem.is_stale]
    for problem in problems[:_MAX_ARCHIVE_PROBLEMS]:
        yield "damaged-archive", "error", problem.member, problem.message, REPACK
    if rest := problems[_MAX_ARCHIVE_PROBLEMS:]:
        yield "damaged-archive", "error", "", f"it has {len(rest)} more faults", REPACK
    if any(member.flags & DESCRIPTOR_FLAG for member in wheel.members):
        message = "it has ZIP data descriptors: pip and uv install it, but PyPI refuses the upload"
        fix = "Write it again with `prodwheels repair` or `prodwheels pack`."
        yield "damaged-archive", "warning", "", message, fix
    for path, message, damaged in wheel.unread:
        if damaged:
            yield "damaged-elf", "error", path, message, _RELINK
        elif message not in OTHER_SYSTEMS:  # Whether those matter depends on the install.
            fix = "Try a newer prodwheels, or check this file by other means."
            yield "unchecked", "warning", path, f"{message}, so it was not checked whole", fix
    for binary in wheel.binaries:
        if binary.elf.problems:
            yield "damaged-elf", "error", binary.path, "; ".join(binary.elf.problems), _RELINK
