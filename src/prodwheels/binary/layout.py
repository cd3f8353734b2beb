"""An ELF file's header, segments and sections, and whether the loader could map them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from struct import Struct
from typing import NamedTuple

from prodwheels.binary.region import FormatError, Region

ELF_MAGIC = b"\x7fELF"
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR, PT_TLS = 1, 2, 3, 4, 6, 7
PT_GNU_STACK, PT_GNU_RELRO, PT_GNU_PROPERTY = 0x6474E551, 0x6474E552, 0x6474E553
PF_X, PF_W = 1, 2
SHT_PROGBITS, SHT_NOBITS, SHT_DYNSYM = 1, 8, 11
SHF_ALLOC, SHF_EXECINSTR = 2, 4

_SMALLEST_PAGE = 4096
_MAX_SEGMENTS = 512
_MAX_SECTIONS = 1 << 16
_MAX_NAME_TABLE = 64 << 20
_MAX_SECTION_NAME = 256
_KINDS = {1: "object", 2: "executable", 3: "shared", 4: "core"}
# Spelled as in platform tags, except for the GPUs.
_MACHINES = {
    3: "i686",
    21: "ppc64le",
    22: "s390x",
    40: "armv7l",
    62: "x86_64",
    183: "aarch64",
    190: "cuda",
    224: "amdgpu",
    243: "riscv64",
    258: "loongarch64",
}
_GPUS = ("amdgpu", "cuda")
_LINUX_ABIS = (0, 3)  # System V and GNU.
_ARM_EABI = 64
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    align: int


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int


@dataclass(frozen=True)
class Header:
    bits: int
    byte_order: str  # As `struct` spells it.
    kind: str
    machine: str
    abi_version: int
    flags: int
    segment_table: tuple[int, int, int]  # Offset, entry size, count.
    section_table: tuple[int, int, int]
    section_names_index: int
    is_current: bool  # Its versions and padding are the only ones that glibc accepts.

    def struct(self, fields: str) -> Struct:
        """A layout in this file's byte order; N stands for a word of its size."""
        return Struct(self.byte_order + fields.replace("N", "Q" if self.bits == 64 else "I"))


def read_header(image: Region) -> Header:
    ident = image.peek(0, 16)
    if not ident.startswith(ELF_MAGIC):
        raise FormatError("not an ELF file")
    if len(ident) < 16 or ident[4] not in (1, 2) or ident[5] not in (1, 2):
        raise FormatError("the ELF header names no word size or byte order")
    bits, order = 32 * ident[4], "<>"[ident[5] - 1]
    layout = Struct(order + ("HHIQQQIHHHHHH" if bits == 64 else "HHIIIIIHHHHHH"))
    fields = image.unpack(layout, 16, "the header")
    kind, machine, version, _, phoff, shoff, flags, _, *tables = fields
    return Header(
        bits=bits,
        byte_order=order,
        kind=_KINDS.get(kind, "unknown"),
        machine=_machine(machine, bits, order, ident[7]),
        abi_version=ident[8],
        flags=flags,
        segment_table=(phoff, tables[0], tables[1]),
        section_table=(shoff, tables[2], tables[3]),
        section_names_index=tables[4],
        is_current=version == ident[6] == 1 and not any(ident[9:]),
    )


def _machine(number: int, bits: int, order: str, os_abi: int) -> str:
    """What no platform tag describes, such as x32 or FreeBSD's x86_64, gets a name with a `-`."""
    name = _MACHINES.get(number)
    if not name or name in _GPUS:
        return name or f"machine-{number}"
    if (name, order) == ("ppc64le", ">"):
        name = "ppc64"
    if os_abi not in _LINUX_ABIS and (name, os_abi) != ("armv7l", _ARM_EABI):
        return f"{name}-osabi{os_abi}"
    if bits != (32 if name in ("i686", "armv7l") else 64):
        return f"{name}-{bits}bit"
    return name if order == (">" if name in ("s390x", "ppc64") else "<") else f"{name}-swapped"


def read_segments(image: Region, header: Header) -> tuple[Segment, ...]:
    offset, entry_size, count = header.segment_table
    layout = header.struct("IINNNNNN")
    if count and entry_size != layout.size:
        raise FormatError(f"program headers are {entry_size} bytes each, not {layout.size}")
    table = image.read(offset, count * layout.size, "the program header table") if count else b""
    if count > _MAX_SEGMENTS:
        if header.kind == "core":
            return ()
        raise FormatError(f"the header claims {count} segments")
    order = (0, 1, 2, 3, 5, 6, 7) if header.bits == 64 else (0, 6, 1, 2, 4, 5, 7)
    return tuple(Segment(*(row[i] for i in order)) for row in layout.iter_unpack(table))


def read_sections(image: Region, header: Header) -> tuple[Section, ...]:
    offset, entry_size, count = header.section_table
    if not offset:
        return ()
    layout = header.struct("IINNNNIINN")
    if entry_size != layout.size:
        raise FormatError(f"section headers are {entry_size} bytes each, not {layout.size}")
    # Counts that overflow the ELF header's fields are kept in the first section header.
    first = image.unpack(layout, offset, "the section header table")
    count = count or first[5]
    names_index = first[6] if header.section_names_index == 0xFFFF else header.section_names_index
    if count > _MAX_SECTIONS:
        # An object or a cubin may have one for each function, and none of them is needed.
        is_loaded = header.kind != "object" and header.machine not in _GPUS
        if not is_loaded and offset + count * layout.size <= image.size:
            return ()
        raise FormatError(f"the header claims {count} sections")
    table = image.read(offset, count * layout.size, "the section header table")
    rows = list(layout.iter_unpack(table))
    if names_index >= count:
        raise FormatError("the table of section names is not among the sections")
    names_offset, names_size = rows[names_index][4:6] if names_index else (0, 0)
    names = image.read(names_offset, min(names_size, _MAX_NAME_TABLE), "the section name table")
    return tuple(
        Section(decode(names[row[0] : row[0] + _MAX_SECTION_NAME].partition(b"\0")[0]), *row[1:6])
        for row in rows
    )


def decode(name: bytes) -> str:
    """Decode a name, escaping control characters.

    Names end up in messages, where they must not steer the terminal.
    """
    text = name.decode("utf-8", "backslashreplace")
    if text.isprintable():
        return text
    return _CONTROL_CHARACTER.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def mapped(image: Region, segments: tuple[Segment, ...], address: int, what: str) -> Region:
    """The bytes that the loader would see from `address` on, as far as the file is mapped."""
    for segment in reversed(segments):
        inside = address - segment.address
        if segment.type == PT_LOAD and 0 <= inside < segment.file_size:
            size = segment.file_size
            # patchelf can leave a table across two segments, which adjoin in file and in memory.
            for load in segments:
                gaps = (load.offset - segment.offset, load.address - segment.address)
                size += load.file_size if load.type == PT_LOAD and gaps == (size, size) else 0
            return image.part(segment.offset + inside, size - inside, what)
    raise FormatError(f"{what}, at address {address:#x}, is in no loaded segment")


def layout_problems(
    size: int, header: Header, segments: tuple[Segment, ...], sections: tuple[Section, ...]
) -> Iterator[str]:
    for section in sections:
        if section.type not in (0, SHT_NOBITS) and section.offset + section.size > size:
            yield f"section {section.name} ends past the end of the file"
    loads = [segment for segment in segments if segment.type == PT_LOAD]
    if header.kind not in ("shared", "executable") or header.machine == "cuda":
        return
    if not header.is_current:
        yield "its header has an unknown version, or padding that is not zero"
    if not loads:
        yield "it has no segment to load"
    for load in loads:
        where = f"the segment at address {load.address:#x}"
        if load.file_size and load.offset + load.file_size > size:
            yield f"{where} ends past the end of the file"
        if load.file_size > load.memory_size:
            yield f"{where} is larger in the file than in memory"
        if (load.address - load.offset) % _SMALLEST_PAGE:
            yield f"{where} is not aligned with its file offset {load.offset:#x}"
    for before, after in pairwise(loads):
        if before.address + before.memory_size > after.address:
            yield f"the segments at {before.address:#x} and {after.address:#x} overlap"
    for table in [segment for segment in segments if segment.type == PT_PHDR][:1]:
        if not any(_maps(load, table.address, header.segment_table[0]) for load in loads):
            yield "the program headers are not where their PT_PHDR entry says"


def _maps(load: Segment, address: int, offset: int) -> bool:
    return 0 <= address - load.address == offset - load.offset < load.file_size
