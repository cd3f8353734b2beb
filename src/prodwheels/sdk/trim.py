"""Cutting other targets' GPU code out of a linked library, as a stream.

Code reaches across `.hip_fatbin` by relative address, so no address outside it may change.
The bundles are packed at the section's start, the pointers to them are corrected, and the
segment is split in two around the rest, which leaves the file but keeps its addresses.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from struct import Struct
from typing import IO

from prodwheels.binary import (
    HIP_SECTION,
    Bundle,
    Elf,
    Region,
    Section,
    Segment,
    read_bundles,
    read_elf,
)
from prodwheels.binary.layout import PT_LOAD, PT_PHDR, read_header
from prodwheels.sdk.bundles import PAGE, align_up, alignment_of, write_bundle
from prodwheels.sdk.gpu_code import Selection

_WORD, _SHORT = Struct("<Q"), Struct("<H")
_RELA, _SEGMENT = Struct("<QQq"), Struct("<IIQQQQQQ")
_SHT_RELA, _SECTION_HEADER_SIZE = 4, 64
_E_PHOFF, _E_SHOFF, _E_PHNUM, _SH_OFFSET, _SH_SIZE = 32, 40, 56, 24, 32
# What a module's constructor registers with the runtime: magic, version, bundle, unused.
_WRAPPERS, _WRAPPER = ".hipFatBinSegment", Struct("<4s4xQ8x")
_SPARE_HEADERS = 16  # patchelf grows the program header table where it lies.


@dataclass(frozen=True)
class _Hole:
    """`size` bytes that leave the file, and end at `end`."""

    end: int
    size: int

    def shift(self, offset: int) -> int:
        return offset - self.size if offset >= self.end else offset


def trim_library(source: Path, output: Path, selection: Selection) -> None:
    with source.open("rb") as file, output.open("w+b") as out:
        image, elf = Region.whole(file), read_elf(file)
        section, bundles = _bundles(file, elf)
        pointers = _pointers(image, elf, section)
        # A bundle that is reached in some other way has to stay where it is.
        movable = set(pointers.values()) == set(bundles)
        out.writelines(image.part(0, section.offset, "the file").chunks())
        moves = {}
        for address, bundle in bundles.items():
            packed = align_up(out.tell(), alignment_of(bundle.offset))
            moves[address] = (
                address + out.seek(packed if movable else bundle.offset) - bundle.offset
            )
            write_bundle(file, bundle, selection.kept(bundle), out, selection.compress)
        used = out.tell() - section.offset
        table = align_up(out.tell(), _WORD.size)
        table_end = table + (len(elf.segments) + _SPARE_HEADERS) * _SEGMENT.size
        end = section.offset + section.size
        step = max(PAGE, *(s.align for s in elf.segments if s.type == PT_LOAD))
        hole = _Hole(end, max(end - table_end - step, 0) // step * step)
        out.seek(hole.shift(end))
        out.writelines(image.part(end, image.size - end, "the file").chunks())
        for position, address in pointers.items():
            _put(out, hole.shift(position), _WORD, moves.get(address, address))
        if hole.size:
            _write_segments(out, _split(elf, section, hole, table, table_end), table)
            _shift_sections(out, image, elf, hole, section, used)


def trim_bundle_file(source: Path, output: Path, selection: Selection) -> None:
    with source.open("rb") as file, output.open("w+b") as out:
        for bundle in read_bundles(Region.whole(file)):
            out.seek(align_up(out.tell(), alignment_of(bundle.offset)))
            write_bundle(file, bundle, selection.kept(bundle), out, selection.compress)


def code_digest(path: Path, selection: Selection) -> str:
    """A hash of the selected code objects, and of which bundle each pointer leads to."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        elf = read_elf(file)
        section, bundles = _bundles(file, elf)
        numbers = {address: number for number, address in enumerate(bundles)}
        pointers = _pointers(Region.whole(file), elf, section)
        digest.update(repr([numbers.get(address) for address in pointers.values()]).encode())
        for number, bundle in enumerate(bundles.values()):
            for entry in selection.kept(bundle):
                digest.update(f"{number} {entry.id} {entry.size}".encode())
                for chunk in bundle.entry_chunks(entry) if entry.size else ():
                    digest.update(chunk)
    return digest.hexdigest()


def _bundles(file: IO[bytes], elf: Elf) -> tuple[Section, dict[int, Bundle]]:
    """The section, and its bundles by address."""
    section = next(section for section in elf.sections if section.name == HIP_SECTION)
    bundles = read_bundles(Region(file, section.offset, section.size))
    return section, {bundle.offset - section.offset + section.address: bundle for bundle in bundles}


def _pointers(image: Region, elf: Elf, code: Section) -> dict[int, int]:
    """Each place in the file that holds an address inside `code`, with that address."""
    found, inside = {}, range(code.address, code.address + code.size)
    for section in elf.sections:
        if section.type == _SHT_RELA and section.address:
            rows = _RELA.iter_unpack(image.read(section.offset, section.size, section.name))
            for index, (_, info, addend) in enumerate(rows):
                if not info >> 32 and addend in inside:  # No symbol: a relative relocation.
                    found[section.offset + index * _RELA.size + 16] = addend
    # Packed relocations (DT_RELR) keep the address in the wrapper itself.
    if section_of_wrappers := elf.section(_WRAPPERS):
        start, size = section_of_wrappers.offset, section_of_wrappers.size
        for position in range(start, start + size - _WRAPPER.size + 1, _WRAPPER.size):
            magic, address = image.unpack(_WRAPPER, position, _WRAPPERS)
            if magic == b"FPIH" and address in inside:
                found[position + 8] = address
    return found


def _split(elf: Elf, code: Section, hole: _Hole, table: int, table_end: int) -> list[Segment]:
    segments = []
    for segment in elf.segments:
        before = hole.end - segment.offset
        if segment.type == PT_LOAD and code.size <= before <= segment.file_size:
            size = table_end - segment.offset
            segments.append(segment._replace(file_size=size, memory_size=size))
            segment = segment._replace(
                offset=hole.end,
                address=segment.address + before,
                file_size=segment.file_size - before,
                memory_size=segment.memory_size - before,
            )
            if not segment.memory_size:
                continue
        segments.append(segment._replace(offset=hole.shift(segment.offset)))
    # The table has no room to grow where it was, so it moves into what the bundles left free.
    size, address = len(segments) * _SEGMENT.size, table - code.offset + code.address
    return [
        s._replace(offset=table, address=address, file_size=size, memory_size=size)
        if s.type == PT_PHDR
        else s
        for s in segments
    ]


def _write_segments(out: IO[bytes], segments: list[Segment], table: int) -> None:
    out.seek(table)
    for kind, flags, offset, address, *sizes in segments:
        out.write(_SEGMENT.pack(kind, flags, offset, address, address, *sizes))
    _put(out, _E_PHOFF, _WORD, table)
    _put(out, _E_PHNUM, _SHORT, len(segments))


def _shift_sections(
    out: IO[bytes], image: Region, elf: Elf, hole: _Hole, code: Section, used: int
) -> None:
    table = hole.shift(read_header(image).section_table[0])
    _put(out, _E_SHOFF, _WORD, table)
    for index, section in enumerate(elf.sections):
        row = table + index * _SECTION_HEADER_SIZE
        _put(out, row + _SH_OFFSET, _WORD, hole.shift(section.offset))
        if section == code:
            _put(out, row + _SH_SIZE, _WORD, used)


def _put(out: IO[bytes], position: int, layout: Struct, value: int) -> None:
    out.seek(position)
    out.write(layout.pack(value))
