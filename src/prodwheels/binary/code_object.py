"""Bare code objects, outside any fat binary: a cubin, an AMD code object, or PTX text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from prodwheels.binary.budget import ParseBudget
from prodwheels.binary.layout import Header, Section, read_header, read_sections
from prodwheels.binary.region import CHUNK, Region, UnsupportedFormat

PTX_HEAD = 1 << 16  # How far into a file of PTX its directives are looked for.

_PTX_START = re.compile(
    rb"\.version[ \t]+(\d{1,2})\.(\d{1,2})\s+(?://[^\n]{0,200}\n\s*){0,4}"
    rb"\.target[ \t]+sm_(\d{2,3}[af]?)\b"
)
_BYTES_A_UNIT = 8
_NEW_CUBIN_ABI = 8
_PTXAS_TARGET = re.compile(rb"-arch[ =]sm_(\d{2,3}[af]?)\b")
# The processors by the low byte of an AMD code object's flags, from 0x20. A dot is unassigned.
_PROCESSORS = """
    600 601 700 701 702 703 704 . 801 802 803 810 900 902 904 906
    908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a
    940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 . 1201 950
    . 9-generic 10-1-generic 10-3-generic 11-generic 1152 . . 1153 12-generic 1251 12-5-generic
    1172 1170 1171 9-4-generic
"""
_AMD_PROCESSORS = {
    n: f"gfx{name}" for n, name in enumerate(_PROCESSORS.split(), 0x20) if name != "."
}
_AMD_FEATURES = {"sramecc": 10, "xnack": 8}  # Where each has its two bits: 2 is off, 3 is on.
_FIRST_ABI_WITH_SETTINGS = 2


class CodeObject(NamedTuple):
    target: str  # As a fat binary would list it: sm_90a, compute_80, gfx90a:xnack-.
    size: int
    has_kernels: bool = True
    ptx_version: tuple[int, int] | None = None


def read_code_object(
    start: Region, budget: ParseBudget, sections: Sequence[Section] = ()
) -> CodeObject | None:
    """The ELF file that a region starts with, if it is for a GPU. `sections` spare a reading."""
    header = read_header(start)
    if header.machine not in ("cuda", "amdgpu"):
        return None
    # Both compilers write the tables last.
    tables = (header.segment_table, header.section_table)
    size = max(offset + entry_size * count for offset, entry_size, count in tables)
    image = start.part(0, size, "a code object")
    target = _sm(image, header, sections, budget) if header.machine == "cuda" else _gfx(header)
    return CodeObject(target, size, header.kind != "object")


def is_ptx(head: bytes) -> bool:
    return bool(_PTX_START.search(head, 0, PTX_HEAD))


def read_ptx(start: Region, within: int = PTX_HEAD) -> CodeObject | None:
    """The PTX whose directives are in the first bytes of a region. It ends at a NUL."""
    match = _PTX_START.search(start.peek(0, within))
    if not match:
        return None
    end, step, has_kernels = match.end(), 1 << 12, False
    while block := start.peek(end, step):
        text = block.partition(b"\0")[0]
        has_kernels = has_kernels or b".entry" in start.peek(end - 5, 10) + text
        end, step = end + len(text), min(4 * step, CHUNK)
        if len(text) < len(block):
            break
    version = (int(match[1]), int(match[2]))
    return CodeObject(f"compute_{match[3].decode()}", end, has_kernels, version)


def _sm(image: Region, header: Header, sections: Sequence[Section], budget: ParseBudget) -> str:
    if header.abi_version < _NEW_CUBIN_ABI:
        return f"sm_{header.flags & 0xFF}{'a' if header.flags & 0x800 else ''}"
    # From CUDA 12.9 on, only the assembler's command line tells sm_100f and sm_100a from sm_100.
    if not sections:
        budget.spend(image.size // _BYTES_A_UNIT)  # Its tables could be all of it.
        sections = read_sections(image, header)
    for section in (section for section in sections if section.name == ".note.nv.tkinfo"):
        if match := _PTXAS_TARGET.search(image.peek(section.offset, min(section.size, 1024))):
            return f"sm_{match[1].decode()}"
    return f"sm_{header.flags >> 8 & 0xFF}{'a' if header.flags & 8 else ''}"


def _gfx(header: Header) -> str:
    if not (processor := _AMD_PROCESSORS.get(header.flags & 0xFF)):
        raise UnsupportedFormat(f"it is code for an unknown AMD GPU, number {header.flags & 0xFF}")
    settings = {name: header.flags >> shift & 3 for name, shift in _AMD_FEATURES.items()}
    named = [name + "-+"[setting - 2] for name, setting in settings.items() if setting >= 2]
    return ":".join((processor, *(named if header.abi_version >= _FIRST_ABI_WITH_SETTINGS else ())))
