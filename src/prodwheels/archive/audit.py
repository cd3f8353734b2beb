"""The faults of a wheel that show without inflating any member."""

import os
import stat
import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from prodwheels.archive import zipformat as zf
from prodwheels.archive.directory import Directory, decode_name, widen
from prodwheels.archive.distinfo import RECORD_HASHES, unrecorded_names
from prodwheels.archive.model import (
    MAX_MEMBER_BYTES,
    ArchiveProblem,
    Member,
    RecordEntry,
    name_fault,
)

NO_HASH = "RECORD has no SHA-256, or stronger, hash of it"
_SCHEMES = ("purelib", "platlib", "scripts", "headers", "data")


def member_fault(member: Member) -> str:
    """Why the member's data cannot be read safely, or "" if it can."""
    if member.size > MAX_MEMBER_BYTES:
        return f"it unpacks to {member.size >> 30} GiB: the limit is {MAX_MEMBER_BYTES >> 30}"
    if member.flags & zf.ENCRYPTED_FLAGS:
        return "it is encrypted"
    if member.flags & zf.PATCH_FLAG:
        return "it is marked as a patch to another file"
    if member.method not in (zf.STORED, zf.DEFLATED):
        return f"it uses ZIP compression method {member.method}, not deflate"
    return ""


def placement_fault(member: Member) -> str:
    """Why the member must not be written to disk, or "" if it may."""
    if member.file_type == stat.S_IFLNK:
        return "it is a symbolic link, which installers turn into a text file"
    if member.file_type != stat.S_IFREG:
        return "it is not a regular file"
    return name_fault(member.name) or scheme_fault(member.name)


def scheme_fault(name: str) -> str:
    if ".data" not in name:
        return ""
    top, _, rest = name.partition("/")
    scheme, _, path = rest.partition("/")
    if top.endswith(".data") and not (path and scheme in _SCHEMES):
        return f"a file under .data must be in one of the folders {', '.join(_SCHEMES)}"
    return ""


def entry_problems(entries: Sequence[Member]) -> Iterator[ArchiveProblem]:
    files = [entry for entry in entries if not entry.name.endswith("/")]
    folders: set[str] = set()
    for entry in entries:
        if entry.name.endswith("/"):
            fault = name_fault(entry.name[:-1])
        else:
            fault = placement_fault(entry) or member_fault(entry)
        if fault:
            yield ArchiveProblem(entry.name, fault)
            continue
        folder = entry.name
        while (folder := folder.rpartition("/")[0]) and folder not in folders:
            folders.add(folder)
    for name, count in Counter(entry.name for entry in files).items():
        if count > 1:
            yield ArchiveProblem(name, f"the archive has {count} members of this name")
        if name in folders:
            yield ArchiveProblem(name, "the name is both a file and a folder")


def header_problems(fd: int, directory: Directory) -> Iterator[ArchiveProblem]:
    """Compare each member's local header with the directory.

    Streaming installers read the local headers and others the directory: both must agree.
    """
    expected: int | None = 0
    for entry in sorted(directory.entries, key=attrgetter("offset")):
        if expected not in (None, entry.offset):
            yield ArchiveProblem(entry.name, "it does not start where the previous member ends")
        fault, expected = _local_header_fault(fd, entry)
        if fault:
            yield ArchiveProblem(entry.name, fault)
    if expected not in (None, directory.start):
        yield ArchiveProblem("", "the ZIP directory does not start where the last member ends")


def _local_header_fault(fd: int, entry: Member) -> tuple[str, int | None]:
    """The header's fault, or else where the member ends."""
    header = os.pread(fd, zf.LOCAL.size + len(entry.name), entry.offset)
    fields, rest = zf.LOCAL.unpack_from(header), header[zf.LOCAL.size :]
    magic, _, flags, method, _, crc, compressed, size, name_size, extra_size = fields
    if magic != zf.LOCAL_MAGIC:
        return "its local header is missing", None
    if len(rest) != name_size + extra_size:
        rest = os.pread(fd, name_size + extra_size, entry.offset + zf.LOCAL.size)
    if (decode_name(rest[:name_size], flags), method) != (entry.name, entry.method):
        return "its local header and the ZIP directory differ in name or compression", None
    end = entry.offset + zf.LOCAL.size + name_size + extra_size + entry.compressed_size
    wanted = (entry.crc, entry.compressed_size, entry.size)
    if flags & zf.DESCRIPTOR_FLAG:
        return _descriptor_fault(fd, end, wanted)
    fault = ""
    if extra_size or zf.MAX32 in (size, compressed):
        (size, compressed), fault = widen([size, compressed], rest[name_size:])
    if not fault and (crc, compressed, size) != wanted:
        fault = "its local header and the ZIP directory differ in size or CRC"
    return fault, None if fault else end


def _descriptor_fault(fd: int, start: int, wanted: tuple[int, int, int]) -> tuple[str, int | None]:
    found = os.pread(fd, 24, start)
    forms = [struct.pack("<IQQ", *wanted)]
    if max(wanted) <= zf.MAX32:
        forms.append(struct.pack("<III", *wanted))
    for form in (*(zf.DESCRIPTOR_MAGIC + form for form in forms), *forms):
        if found.startswith(form):
            return "", start + len(form)
    return "its data descriptor and the ZIP directory differ in size or CRC", None


def record_problems(
    members: Mapping[str, Member], record: Mapping[str, RecordEntry], dist_info: str
) -> Iterator[ArchiveProblem]:
    exempt = unrecorded_names(dist_info)
    for name, member in members.items():
        entry = record.get(name)
        if name in exempt:
            continue
        if entry is None:
            yield ArchiveProblem(name, "RECORD does not list it")
            continue
        if entry.hash.partition("=")[0] not in RECORD_HASHES:
            yield ArchiveProblem(name, NO_HASH)
        if entry.size not in (None, member.size):
            message = f"it has {member.size} bytes, and RECORD says {entry.size}"
            yield ArchiveProblem(name, message, is_stale=True)
    for name in record:
        if name not in members and name not in exempt and not name.endswith("/"):
            yield ArchiveProblem(name, "RECORD lists it, and the archive lacks it")
