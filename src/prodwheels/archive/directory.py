"""Reading a ZIP's table of contents strictly. `zipfile` accepts archives that uv refuses."""

import os
import re
import stat
import struct
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

from prodwheels.archive import zipformat as zf
from prodwheels.archive.model import (
    MAX_LISTING_BYTES,
    MAX_MEMBERS,
    MAX_WHEEL_BYTES,
    ArchiveProblem,
    DamagedArchive,
    Member,
)

_NOT_TEXT = re.compile(rb"[\x01-\x08]")  # Every ZIP record's magic has one of these.
_ENTRY = struct.Struct("<6xBxHH4xIIIHHH6xHI")  # The fields of `zf.CENTRAL` that are read.


@dataclass(frozen=True)
class Directory:
    entries: list[Member]  # As listed: folders and duplicates too.
    start: int
    problems: list[ArchiveProblem]


class _Unreadable(Exception):
    pass


def read_directory(path: Path, fd: int) -> Directory:
    problems: list[ArchiveProblem] = []
    try:
        count, start, size = _locate(fd, problems)
        entries = _parse_entries(os.pread(fd, size, start), count, problems)
        _refuse_bombs(entries, start)
    except _Unreadable as error:
        raise DamagedArchive(path, ArchiveProblem("", str(error))) from None
    return Directory(entries, start, problems)


def widen(values: list[int], extra: bytes) -> tuple[list[int], str]:
    """`values` with the saturated ones read from the ZIP64 field, and that field's fault."""
    wanted = values.count(zf.MAX32)
    if not extra and not wanted:
        return values, ""
    fields = [data for kind, data in zf.extra_fields(extra) if kind == zf.ZIP64_FIELD]
    if not fields and not wanted:
        return values, ""
    data = fields[0] if fields else b""
    fault = f"the ZIP64 field has {len(data)} bytes where the header calls for {8 * wanted}"
    if len(data) < 8 * wanted:
        return values, fault
    long_values = iter(struct.unpack_from(f"<{wanted}Q", data))
    widened = [next(long_values) if value == zf.MAX32 else value for value in values]
    if len(fields) > 1:
        return widened, "there are two ZIP64 fields"
    # Some writers repeat both sizes even where they fit, which every installer accepts.
    repeats_sizes = not wanted and data == struct.pack("<QQ", *values[:2])
    return widened, "" if len(data) == 8 * wanted or repeats_sizes else fault


def _locate(fd: int, problems: list[ArchiveProblem]) -> tuple[int, int, int]:
    """The central directory's number of entries, start and size."""
    file_size = os.fstat(fd).st_size
    tail_start = max(0, file_size - zf.END.size - zf.MAX16)
    tail = os.pread(fd, file_size - tail_start, tail_start)
    position = tail.rfind(zf.END_MAGIC, 0, max(0, len(tail) - zf.END.size + len(zf.END_MAGIC)))
    if position < 0:
        raise _Unreadable(_what_it_is(os.pread(fd, 512, 0)))
    *_, count_here, count, size, start, comment_size = zf.END.unpack_from(tail, position)
    if position + zf.END.size + comment_size != len(tail):
        problems.append(ArchiveProblem("", "the file does not end where its ZIP directory says"))
    elif _NOT_TEXT.search(tail, position + zf.END.size):
        problems.append(ArchiveProblem("", "its ZIP comment could hide another archive"))
    end = tail_start + position
    locator = os.pread(fd, zf.LOCATOR64.size, max(0, end - zf.LOCATOR64.size))
    if len(locator) == zf.LOCATOR64.size and locator.startswith(zf.LOCATOR64_MAGIC):
        locator_start, end = end - len(locator), zf.LOCATOR64.unpack(locator)[2]
        record = os.pread(fd, zf.END64.size, min(end, file_size))
        if len(record) < zf.END64.size or not record.startswith(zf.END64_MAGIC):
            raise _Unreadable("the ZIP64 end record is not where its locator says")
        _, record_size, *_, count_here, count, size, start = zf.END64.unpack(record)
        if not zf.END64.size == record_size + 12 == locator_start - end:
            problems.append(
                ArchiveProblem("", "its ZIP64 end record has data that installers refuse")
            )
    if count_here != count:
        problems.append(
            ArchiveProblem("", "its ZIP end record gives two different counts of members")
        )
    if start + size != end:
        raise _Unreadable("the ZIP directory is not where the end record says")
    if count > MAX_MEMBERS or size > MAX_LISTING_BYTES:
        limit = f"{MAX_MEMBERS:,} members and {MAX_LISTING_BYTES >> 20} MiB"
        raise _Unreadable(f"the ZIP directory is too large: the limit is {limit}")
    return count, start, size


def _what_it_is(head: bytes) -> str:
    if not head:
        return "the file is empty"
    if head.startswith(zf.LOCAL_MAGIC):
        return "the file is cut short: it has no ZIP directory"
    if head.lstrip().startswith(b"<"):
        return "this is a web page, not a wheel"
    if head.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not a wheel"
    return "this is not a ZIP archive"


def _parse_entries(data: bytes, count: int, problems: list[ArchiveProblem]) -> list[Member]:
    entries: list[Member] = []
    position, last = 0, len(data) - _ENTRY.size
    for number in range(1, count + 1):
        if position >= len(data):
            break
        if position > last or not data.startswith(zf.CENTRAL_MAGIC, position):
            raise _Unreadable(f"entry {number} of the ZIP directory is broken")
        (
            version, flags, method, crc, compressed, size,
            name_size, extra_size, comment_size, mode, offset,
        ) = _ENTRY.unpack_from(data, position)  # fmt: skip
        name_end = position + _ENTRY.size + name_size
        name, fault = decode_name(data[name_end - name_size : name_end], flags), ""
        position = name_end + extra_size + comment_size
        if extra_size or zf.MAX32 in (size, compressed, offset) or not name.isascii():
            extra = data[name_end : name_end + extra_size]
            (size, compressed, offset), fault = widen([size, compressed, offset], extra)
            fault = fault or _ambiguous_name(name, flags, extra) or _cut_field(extra)
        if version > zf.LAST_VERSION:
            fault = "it asks for an unknown version of the ZIP format"
        if fault:
            problems.append(ArchiveProblem(name, fault))
        file_type = stat.S_IFMT(mode) or stat.S_IFREG
        permissions = mode & 0o777 or 0o644
        entries.append(
            Member(name, size, permissions, crc, compressed, method, offset, flags, file_type)
        )
    if len(entries) != count or position != len(data):
        raise _Unreadable(f"the ZIP directory does not hold the {count} entries that it announces")
    return entries


def _ambiguous_name(name: str, flags: int, extra: bytes) -> str:
    if not flags & zf.UTF8_FLAG and not name.isascii():
        return "the name is not marked as UTF-8, so pip and uv read it differently"
    for kind, data in zf.extra_fields(extra):
        # After a version and a CRC. Only some installers heed it.
        if kind == zf.UNICODE_PATH_FIELD and decode_name(data[5:], zf.UTF8_FLAG) != name:
            return "an extra field gives it a second name"
    return ""


def _cut_field(extra: bytes) -> str:
    position = 0
    while position + 4 <= len(extra):
        position += 4 + int.from_bytes(extra[position + 2 : position + 4], "little")
    return "an extra field is cut short" if position > len(extra) else ""


def decode_name(raw: bytes, flags: int) -> str:
    if raw.isascii():  # Looking a codec up by its name is slow.
        return raw.decode()
    return raw.decode("utf-8" if flags & zf.UTF8_FLAG else "cp437", "surrogateescape")


def _refuse_bombs(entries: list[Member], directory_start: int) -> None:
    ordered = sorted(entries, key=attrgetter("offset"))
    starts = pairwise([*(entry.offset for entry in ordered), directory_start])
    for entry, (start, next_start) in zip(ordered, starts, strict=True):
        if start + zf.LOCAL.size + entry.compressed_size > next_start:
            raise _Unreadable(f"the data of {entry.name!r} overlaps what follows it")
    total = sum(entry.size for entry in entries)
    if total > MAX_WHEEL_BYTES:
        raise _Unreadable(f"it unpacks to {total >> 30} GiB: the limit is {MAX_WHEEL_BYTES >> 30}")
