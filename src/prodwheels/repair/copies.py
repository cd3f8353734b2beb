"""One real file for each library. Wheels have no links, so build tools store a link as a copy.

Two copies can both be loaded, each with its own state. All but one become tiny libraries that
only need the real one, so that every name can still be opened.
"""

import posixpath
import struct
from collections.abc import Iterable

from prodwheels.archive import WheelReader
from prodwheels.binary.dynamic import (
    DT_HASH,
    DT_NEEDED,
    DT_RPATH,
    DT_STRSZ,
    DT_STRTAB,
    DT_SYMTAB,
)
from prodwheels.binary.layout import PT_DYNAMIC, PT_GNU_STACK, PT_LOAD
from prodwheels.files import sha256_file
from prodwheels.repair.unpack import Own

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_ENTRY = struct.Struct("<QQ")
_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_DT_SYMENT, _SYMBOL_BYTES = 11, 24
_READ_WRITE, _LARGEST_PAGE = 6, 1 << 16


def find_copies(reader: WheelReader, binaries: Iterable[Own]) -> dict[Own, Own]:
    """Each needless copy, and the file in the same folder that stays."""
    alike: dict[object, list[Own]] = {}
    for own in binaries:
        member = reader.member(own.member)
        if own.elf.kind == "shared" and own.elf.soname and _can_forward(own):
            key = (posixpath.dirname(own.path), member.size, member.crc)
            alike.setdefault(key, []).append(own)
    copies: dict[Own, Own] = {}
    for group in (group for group in alike.values() if len(group) > 1):
        real, *others = sorted(group, key=_preference)
        digest = sha256_file(real.file)
        copies |= {other: real for other in others if sha256_file(other.file) == digest}
    return copies


def forwarder(copy: Own, real: Own) -> bytes:
    """A shared library with no code and no SONAME, which needs `real` from its own folder."""
    with real.file.open("rb") as file:
        ident, kind, machine, version, _, _, _, flags, *_ = _HEADER.unpack(file.read(_HEADER.size))
    # Its own name is there only so that no two forwarders are the same bytes.
    names = ("", "$ORIGIN", posixpath.basename(real.path), posixpath.basename(copy.path), "")
    strings = "\0".join(names).encode()
    hash_table = struct.pack("<4I", 1, 1, 0, 0)  # One empty bucket, for the null symbol.

    dynamic_at, dynamic_size = _HEADER.size + 3 * _SEGMENT.size, 8 * _ENTRY.size
    hash_at = dynamic_at + dynamic_size
    symbols_at = hash_at + len(hash_table)
    strings_at = symbols_at + _SYMBOL_BYTES
    size = strings_at + len(strings)
    entries = (
        (DT_RPATH, 1),
        (DT_NEEDED, len("\0$ORIGIN\0")),
        (DT_HASH, hash_at),
        (DT_SYMTAB, symbols_at),
        (_DT_SYMENT, _SYMBOL_BYTES),
        (DT_STRTAB, strings_at),
        (DT_STRSZ, len(strings)),
        (0, 0),
    )
    segments = (
        (PT_LOAD, _READ_WRITE, 0, 0, 0, size, size, _LARGEST_PAGE),
        (PT_DYNAMIC, _READ_WRITE, *[dynamic_at] * 3, dynamic_size, dynamic_size, 8),
        (PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16),
    )
    tables = (_HEADER.size, _SEGMENT.size, len(segments), 0, 0, 0)
    return b"".join(
        (
            _HEADER.pack(ident, kind, machine, version, 0, _HEADER.size, 0, flags, *tables),
            *(_SEGMENT.pack(*segment) for segment in segments),
            *(_ENTRY.pack(*entry) for entry in entries),
            hash_table,
            bytes(_SYMBOL_BYTES),
            strings,
        )
    )


def _can_forward(own: Own) -> bool:
    with own.file.open("rb") as file:
        return file.read(len(_ELF64_LITTLE_ENDIAN)) == _ELF64_LITTLE_ENDIAN


def _preference(own: Own) -> tuple[bool, bool, str]:
    """A forwarder can be loaded but not linked against, so the name that `-l` finds stays real."""
    name = posixpath.basename(own.path)
    return not name.endswith(".so"), name != own.elf.soname, name
