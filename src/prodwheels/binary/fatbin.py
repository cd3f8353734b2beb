"""CUDA fat binaries: a `.nv_fatbin` section holds one for each source file.

NVIDIA does not document the layout. These fields are the ones that agree with cuobjdump.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from struct import Struct

from prodwheels.binary.compression import Method, expand
from prodwheels.binary.layout import ELF_MAGIC
from prodwheels.binary.region import FormatError, Region, UnsupportedFormat

CUDA_SECTION = ".nv_fatbin"
# With -rdc: each source file's own code, which the driver links if the linked code does not fit.
CUDA_RELOCATABLE_SECTION = "__nv_relfatbin"
# cuBLASLt and cuDNN keep more fat binaries here, and find them by tables of their own.
CUDA_RESOURCE_SECTION = ".cask_resource"
UNKNOWN_KIND = "kind"  # Starts the name of an entry that is no cubin, PTX or link-time IR.
FATBIN_MAGIC = b"\x50\xed\x55\xba"

_HEADER = Struct("<4sHHQ")  # Magic, version, header size, size of the entries.
# Kind, header size, padded size, compressed size, minor and major version, sm number, flags,
# expanded size.
_ENTRY = Struct("<H2xIQI4xHHI8xQ8xQ")
_KINDS = {1: "compute", 2: "sm", 8: "lto"}
_METHODS: dict[int, Method] = {0x2000: "lz4", 0x8000: "zstd"}
_ANY_COMPRESSION = 0xF000
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000
_MAX_ENTRIES = 1 << 16


@dataclass(frozen=True, slots=True)
class FatbinEntry:
    target: str  # sm_90a for a cubin, compute_90 for PTX, lto_90 for link-time IR.
    size: int  # Once expanded.
    _flags: int
    _payload: Region
    ptx_version: tuple[int, int] | None = None  # As in its `.version` line, if it is PTX.
    _header_size: int = 0
    _padded_size: int = 0

    @property
    def stored(self) -> Region:
        """Its header and padded payload. They hold no offset to anything outside them."""
        start = self._payload.start - self._header_size
        return Region(self._payload.file, start, self._header_size + self._padded_size)

    def is_garbled(self) -> bool:
        """Whether a cubin plainly is none. A compressed one is given the benefit of doubt."""
        plain_cubin = self.target.startswith("sm_") and not self._flags & _ANY_COMPRESSION
        return plain_cubin and self._payload.peek(0, 4) != ELF_MAGIC

    def chunks(self) -> Iterator[bytes]:
        for flag, method in _METHODS.items():
            if self._flags & flag:
                return expand(self._payload, method, self.size)
        if self._flags & _ANY_COMPRESSION:
            raise UnsupportedFormat(f"the {self.target} code has an unknown compression")
        return self._payload.chunks()


def read_fatbins(section: Region) -> Iterator[tuple[FatbinEntry, ...]]:
    """The entries of each fat binary in a section or a file. Only headers are read."""
    offset = 0
    while (offset := section.skip_padding(offset)) < section.size:
        size, entries = read_fatbin(section, offset)
        yield tuple(entries)
        offset += size


def read_fatbin(section: Region, offset: int) -> tuple[int, Iterator[FatbinEntry]]:
    """The size of the fat binary at an offset, and its entries."""
    what = f"the fat binary at byte {section.start + offset}"
    if section.peek(offset, 4) != FATBIN_MAGIC:
        raise UnsupportedFormat(f"{what} is of no known format")
    _, version, header_size, size = section.unpack(_HEADER, offset, what)
    if version != 1 or header_size < _HEADER.size:
        raise UnsupportedFormat(f"{what} has version {version} and a {header_size}-byte header")
    return header_size + size, _entries(section.part(offset + header_size, size, what), what)


def fatbin_header(fatbin: Region, entries_size: int) -> bytes:
    """The header of a fat binary, for other entries."""
    magic, version, size, _ = fatbin.unpack(_HEADER, 0, "a fat binary")
    rest = fatbin.peek(_HEADER.size, size - _HEADER.size)
    return _HEADER.pack(magic, version, size, entries_size) + rest


def _entries(body: Region, what: str) -> Iterator[FatbinEntry]:
    offset = 0
    for _ in range(_MAX_ENTRIES):
        if offset == body.size:
            return
        fields = body.unpack(_ENTRY, offset, what)
        kind, header_size, padded, packed, minor, major, sm, flags, expanded = fields
        if header_size < _ENTRY.size:
            raise FormatError(f"{what} has an entry with a {header_size}-byte header")
        payload = body.part(offset + header_size, padded, what)
        if packed:
            payload = payload.part(0, packed, what)
        suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
        target = f"{_KINDS.get(kind, f'{UNKNOWN_KIND}{kind}')}_{sm}{suffix}"
        version = (major, minor) if target.startswith("compute_") else None
        size = expanded if packed else padded
        yield FatbinEntry(target, size, flags, payload, version, header_size, padded)
        offset += header_size + padded
    raise FormatError(f"{what} does not end")
