"""Looking for strings in a binary, a piece at a time."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO

from prodwheels.binary import CUDA_SECTION, Elf, Region, section_region

_SHF_EXECINSTR = 4
_LONGEST_NAME = 128
_MAX_NAMES = 4096  # With repeats, and with strings that only end like a name.
_NAME_END = re.compile(rb"\.so(?:\.[0-9]{1,6}){0,3}\0")
_NAME_START = re.compile(rb"(?:^|[\0/])(lib[\w+.-]+)$")


def find_all(chunks: Iterable[bytes], wanted: Iterable[str]) -> set[str]:
    """Which of the strings are there. It stops reading once all are found."""
    left = {text.encode() for text in wanted}
    found: set[bytes] = set()
    if left:
        for window in _overlapping(chunks, max(map(len, left))):
            found |= {text for text in left if text in window}
            if not (left := left - found):
                break
    return {text.decode() for text in found}


def text_chunks(file: IO[bytes], elf: Elf) -> Iterator[bytes]:
    """The file without machine code and CUDA code, which are most of it and hold no text."""
    image, offset = Region.whole(file), 0
    skipped = sorted(
        (section.offset, section.size)
        for section in elf.sections
        if section.flags & _SHF_EXECINSTR or section.name == CUDA_SECTION
    )
    for start, size in (*skipped, (image.size, 0)):
        if offset < (end := min(start, image.size)):
            yield from image.part(offset, end - offset, "text").chunks()
        offset = max(offset, start + size)


def constant_chunks(file: IO[bytes], elf: Elf) -> Iterator[bytes]:
    if section := elf.section(".rodata"):
        yield from section_region(file, section).chunks()


def library_names(chunks: Iterable[bytes]) -> frozenset[str]:
    """The C strings that are a library's name, alone or at the end of a path."""
    candidates = (
        window[max(0, end.start() - _LONGEST_NAME) : end.end() - 1]
        for window in _overlapping(chunks, _LONGEST_NAME)
        for end in _NAME_END.finditer(window)
    )
    matches = map(_NAME_START.search, islice(candidates, _MAX_NAMES))
    return frozenset(match[1].decode() for match in matches if match)


def _overlapping(chunks: Iterable[bytes], overlap: int) -> Iterator[bytes]:
    """Each chunk, and each seam between two, so that no short string is cut in half."""
    tail = b""
    for chunk in chunks:
        if tail:
            yield tail + chunk[:overlap]
        yield chunk
        tail = (tail + chunk[-overlap:])[-overlap:]
