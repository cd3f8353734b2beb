"""The records of the ZIP format (PKWARE's APPNOTE, section 4.3), and how we write them."""

import stat
import struct
import time
from collections.abc import Iterator

from prodwheels.archive.model import Member

LOCAL = struct.Struct("<4sHHHIIIIHH")
CENTRAL = struct.Struct("<4sHHHHIIIIHHHHHII")
END = struct.Struct("<4sHHHHIIH")
END64 = struct.Struct("<4sQHHIIQQQQ")
LOCATOR64 = struct.Struct("<4sIQI")

LOCAL_MAGIC = b"PK\x03\x04"
CENTRAL_MAGIC = b"PK\x01\x02"
END_MAGIC = b"PK\x05\x06"
END64_MAGIC = b"PK\x06\x06"
LOCATOR64_MAGIC = b"PK\x06\x07"
DESCRIPTOR_MAGIC = b"PK\x07\x08"

STORED, DEFLATED = 0, 8
ENCRYPTED_FLAGS, DESCRIPTOR_FLAG, PATCH_FLAG, UTF8_FLAG = 0x41, 0x8, 0x20, 0x800
LAST_VERSION = 63
ZIP64_FIELD, UNICODE_PATH_FIELD = 1, 0x7075
# A field that holds its largest value says: look in the ZIP64 record.
MAX16, MAX32 = 0xFFFF, 0xFFFFFFFF

_FIELD_HEADER = struct.Struct("<HH")
_UNIX = 3 << 8
_VERSION, _VERSION64 = 20, 45
_FIRST_DOS_SECOND, _LAST_DOS_SECOND = 315532800, 4354819198  # 1980 to 2107.


def dos_time(epoch: int) -> int:
    year, month, day, hour, minute, second = time.gmtime(
        min(max(epoch, _FIRST_DOS_SECOND), _LAST_DOS_SECOND)
    )[:6]
    return (year - 1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2


def extra_fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position + _FIELD_HEADER.size <= len(extra):
        kind, length = _FIELD_HEADER.unpack_from(extra, position)
        position += _FIELD_HEADER.size + length
        yield kind, extra[position - length : position]


def local_header(member: Member, stamp: int, wide: bool) -> bytes:
    """A member's local header.

    `wide` is decided before the data is compressed, so that the length never changes.
    """
    name = member.name.encode()
    sizes = (MAX32, MAX32) if wide else (member.compressed_size, member.size)
    extra = _zip64_field([member.size, member.compressed_size] if wide else [])
    version = _VERSION64 if wide else _VERSION
    fields = (version, _flags(member), member.method, stamp, member.crc, *sizes)
    return LOCAL.pack(LOCAL_MAGIC, *fields, len(name), len(extra)) + name + extra


def central_header(member: Member, stamp: int, wide: bool) -> bytes:
    name = member.name.encode()
    sizes = (MAX32, MAX32) if wide else (member.compressed_size, member.size)
    # Exactly the values whose short fields are saturated: strict readers refuse any more.
    long_values = [member.size, member.compressed_size] if wide else []
    if member.offset >= MAX32:
        long_values.append(member.offset)
    extra = _zip64_field(long_values)
    version = _VERSION64 if long_values else _VERSION
    header = CENTRAL.pack(
        *(CENTRAL_MAGIC, _UNIX | version, version, _flags(member), member.method, stamp),
        *(member.crc, *sizes, len(name), len(extra), 0, 0, 0),
        *((stat.S_IFREG | member.mode) << 16, min(member.offset, MAX32)),
    )
    return header + name + extra


def end_records(count: int, start: int, size: int) -> bytes:
    """What follows a central directory of `count` entries and `size` bytes at `start`."""
    short = (min(count, MAX16), min(count, MAX16), min(size, MAX32), min(start, MAX32))
    end = END.pack(END_MAGIC, 0, 0, *short, 0)
    if count < MAX16 and max(start, size) < MAX32:
        return end
    versions = (_UNIX | _VERSION64, _VERSION64)
    end64 = END64.pack(END64_MAGIC, END64.size - 12, *versions, 0, 0, count, count, size, start)
    return end64 + LOCATOR64.pack(LOCATOR64_MAGIC, 0, start + size, 1) + end


def _flags(member: Member) -> int:
    return 0 if member.name.isascii() else UTF8_FLAG


def _zip64_field(values: list[int]) -> bytes:
    if not values:
        return b""
    return struct.pack(f"<HH{len(values)}Q", ZIP64_FIELD, 8 * len(values), *values)
