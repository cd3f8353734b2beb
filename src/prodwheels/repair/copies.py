"""One real file for each library. Wheels have no links, so build tools store a link as a copy.

Two copies can both be loaded, each with its own state. All but one become tiny libraries that
only need the real one, so that every name can still be opened.
"""

import posixpath
from collections.abc import Iterable

from prodwheels.archive import WheelReader
from prodwheels.binary.forwarder import HEADER_SIZE, can_forward, forwarding_library
from prodwheels.files import sha256_file
from prodwheels.repair.unpack import WheelBinary


def find_copies(
    reader: WheelReader, binaries: Iterable[WheelBinary]
) -> dict[WheelBinary, WheelBinary]:
    """Each needless copy, and the file in the same folder that stays."""
    alike: dict[object, list[WheelBinary]] = {}
    for own in binaries:
        member = reader.member(own.member)
        if own.elf.kind == "shared" and own.elf.soname and _can_forward(own):
            key = (posixpath.dirname(own.path), member.size, member.crc)
            alike.setdefault(key, []).append(own)
    copies: dict[WheelBinary, WheelBinary] = {}
    for group in (group for group in alike.values() if len(group) > 1):
        real, *others = sorted(group, key=_preference)
        digest = sha256_file(real.file)
        copies |= {other: real for other in others if sha256_file(other.file) == digest}
    return copies


def forwarder(copy: WheelBinary, real: WheelBinary) -> bytes:
    name, label = (posixpath.basename(own.path) for own in (real, copy))
    return forwarding_library(real.file, name, "$ORIGIN", label)


def _can_forward(own: WheelBinary) -> bool:
    with own.file.open("rb") as file:
        return can_forward(file.read(HEADER_SIZE))


def _preference(own: WheelBinary) -> tuple[bool, bool, str]:
    """A forwarder can be loaded but not linked against, so the name that `-l` finds stays real."""
    name = posixpath.basename(own.path)
    return not name.endswith(".so"), name != own.elf.soname, name
