"""Clang offload bundles, which hold HIP's code objects: one for each source file.

A `.hip_fatbin` section is a row of bundles with zeros between them. Each is plain, or is a
compressed plain bundle behind a "CCOB" header of version 1, 2 or 3.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from struct import Struct

from prodwheels.binary.compression import Method, expand, stream_size
from prodwheels.binary.layout import ELF_MAGIC, decode
from prodwheels.binary.region import FormatError, Region, UnsupportedFormat

HIP_SECTION = ".hip_fatbin"
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_BUNDLE_MAGIC = b"CCOB"

_START = Struct("<24sQ")  # Magic, number of entries.
_ENTRY = Struct("<QQQ")  # Offset, size, length of the ID.
_COMPRESSED_START = Struct("<4xHH")  # Version, method.
_SIZES = {1: Struct("<I8x"), 2: Struct("<II8x"), 3: Struct("<QQ8x")}  # [Stored,] plain, hash.
_METHODS: dict[int, Method] = {0: "zlib", 1: "zstd"}
_MAX_ENTRIES = 256
_MAX_ID = 200
_MAX_TABLE = _START.size + _MAX_ENTRIES * (_ENTRY.size + _MAX_ID)
_CODE_MAGICS = (ELF_MAGIC, b"BC\xc0\xde", b"\x03\x02\x23\x07")  # Also LLVM bitcode and SPIR-V.
_GFX = re.compile(r"-(gfx[0-9].*)")


@dataclass(frozen=True, slots=True)
class BundleEntry:
    id: str  # As in hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-.
    offset: int  # From the start of the plain bundle.
    size: int

    @property
    def target(self) -> str:
        """The GPU, as in gfx90a:xnack- or amdgcnspirv; empty for the host's placeholder entry."""
        if self.id.startswith("host-"):
            return ""
        match = _GFX.search(self.id)
        return match[1] if match else self.id.rpartition("-")[2] or self.id


@dataclass(frozen=True, slots=True)
class Bundle:
    offset: int  # In the file.
    size: int  # In the file, without the padding that follows.
    plain_size: int
    entries: tuple[BundleEntry, ...]
    version: int  # Of the compressed header; 0 for a plain bundle.
    method: Method | None
    _payload: Region

    def chunks(self) -> Iterator[bytes]:
        """The plain bundle's bytes."""
        if self.method:
            return expand(self._payload, self.method, self.plain_size)
        return self._payload.chunks()

    def is_garbled(self, entry: BundleEntry) -> bool:
        """Whether an entry plainly is no code. A compressed one is given the benefit of doubt."""
        return not self.method and self._payload.peek(entry.offset, 4) not in _CODE_MAGICS

    def entry_chunks(self, entry: BundleEntry) -> Iterator[bytes]:
        """One code object. A compressed bundle is expanded from its start on each call."""
        if not self.method:
            yield from self._payload.part(entry.offset, entry.size, entry.id).chunks()
            return
        start, end = entry.offset, entry.offset + entry.size
        for chunk in self.chunks():
            if start < len(chunk):
                yield chunk[max(start, 0) : end]
            start, end = start - len(chunk), end - len(chunk)
            if end <= 0:
                return


def read_bundles(section: Region) -> Iterator[Bundle]:
    """The bundles in a section or a file. Only their tables are read, or decompressed."""
    offset = 0
    while (offset := section.skip_padding(offset)) < section.size:
        rest = section.part(offset, section.size - offset, "a bundle")
        magic = rest.peek(0, len(BUNDLE_MAGIC))
        if magic == BUNDLE_MAGIC:
            entries, size = _read_table(rest, rest.size)
            bundle = Bundle(
                rest.start, size, size, entries, 0, None, rest.part(0, size, "a bundle")
            )
        elif magic.startswith(COMPRESSED_BUNDLE_MAGIC):
            bundle = _read_compressed(rest)
        else:
            raise UnsupportedFormat(f"the HIP code at byte {rest.start} is of no known format")
        yield bundle
        offset += bundle.size


def _read_compressed(rest: Region) -> Bundle:
    what = f"the compressed bundle at byte {rest.start}"
    version, number = rest.unpack(_COMPRESSED_START, 0, what)
    if version not in _SIZES or number not in _METHODS:
        raise UnsupportedFormat(f"{what} has version {version} and compression method {number}")
    *stored, plain_size = rest.unpack(_SIZES[version], _COMPRESSED_START.size, what)
    start, method = _COMPRESSED_START.size + _SIZES[version].size, _METHODS[number]
    payload = rest.part(start, (stored[0] if stored else rest.size) - start, what)
    if not stored:
        payload = payload.part(0, stream_size(payload, method, plain_size), what)
    head = b""
    for chunk in expand(payload, method, plain_size):
        if len(head := head + chunk) >= _MAX_TABLE:
            break
    entries, _ = _read_table(Region.whole(io.BytesIO(head)), plain_size)
    return Bundle(rest.start, start + payload.size, plain_size, entries, version, method, payload)


def _read_table(head: Region, limit: int) -> tuple[tuple[BundleEntry, ...], int]:
    """A plain bundle's entries, and where the last of them ends."""
    what = "a bundle's table of entries"
    magic, count = head.unpack(_START, 0, what)
    if magic != BUNDLE_MAGIC:
        raise UnsupportedFormat("a compressed bundle holds HIP code of no known format")
    if count > _MAX_ENTRIES:
        raise FormatError(f"a bundle claims {count} entries")
    entries, position = [], _START.size
    for _ in range(count):
        offset, size, id_size = head.unpack(_ENTRY, position, what)
        if id_size > _MAX_ID:
            raise FormatError(f"a bundle claims an entry name of {id_size} bytes")
        name = decode(head.read(position + _ENTRY.size, id_size, what))
        if size and offset + size > limit:
            raise FormatError(f"the code object {name} ends past the end of its bundle")
        entries.append(BundleEntry(name, offset, size))
        position += _ENTRY.size + id_size
    return tuple(entries), max([position, *(e.offset + e.size for e in entries if e.size)])
