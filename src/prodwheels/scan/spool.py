"""A wheel's member as a seekable file: seeking in its deflate stream would inflate it again.

A scan reads no host machine code of a large library, so that is left as a hole in the file. It is a
third of torch's bytes.
"""

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO

from prodwheels.archive import Member, WheelReader
from prodwheels.archive.unpacking import write_sparsely
from prodwheels.binary import FormatError, Region, UnsupportedFormat, read_elf
from prodwheels.binary.layout import (
    PF_X,
    PT_LOAD,
    SHF_EXECINSTR,
    SHT_NOBITS,
    read_header,
    read_segments,
)
from prodwheels.errors import ProdwheelsError
from prodwheels.scan.cpu_tests import FIRST_LEVEL_WITH_AVX

_IN_MEMORY = 4 << 20
_SMALLEST_HOLE = 32 << 20


@contextmanager
def spooled(
    wheel: WheelReader, member: Member, first: bytes, rest: Iterable[bytes]
) -> Iterator[IO[bytes]]:
    """Unpack a member, given as its first chunk and the rest."""
    if member.size <= _IN_MEMORY:
        yield io.BytesIO(b"".join((first, *rest)))
        return
    with tempfile.TemporaryFile() as file:
        try:
            hole = _code_segment(first)
            write_sparsely(chain([first], rest), file, hole)
            if hole and not _is_only_code(file, hole):
                file.seek(0)
                write_sparsely(wheel.chunks(member), file)
        except OSError as error:
            raise ProdwheelsError(
                f"cannot unpack {member.name} into {tempfile.gettempdir()}: {error.strerror}",
                "Free some disk space, or set TMPDIR to a folder that has more.",
            ) from error
        yield file


def _code_segment(head: bytes) -> range:
    """The bytes of a large executable segment, where the linker has kept data out of it."""
    image = Region.whole(io.BytesIO(head))
    try:
        segments = read_segments(image, read_header(image))
    except (FormatError, UnsupportedFormat):
        return range(0)
    for segment in segments:
        is_code = segment.type == PT_LOAD and segment.flags & PF_X and segment.offset
        if is_code and segment.file_size >= _SMALLEST_HOLE:
            return range(segment.offset, segment.offset + segment.file_size)
    return range(0)


def _is_only_code(file: IO[bytes], hole: range) -> bool:
    """Whether the sections, which come last in the file, show that nothing needed is missing."""
    try:
        elf = read_elf(file)
    except (FormatError, UnsupportedFormat):
        return False
    # Code that is marked with a CPU level is searched for a test of the CPU.
    is_searched = elf.x86_level_used >= FIRST_LEVEL_WITH_AVX
    if elf.problems or is_searched or not (elf.loadable and elf.sections):
        return False
    return all(
        section.flags & SHF_EXECINSTR or section.type == SHT_NOBITS
        for section in elf.sections
        if section.offset < hole.stop and hole.start < section.offset + section.size
    )
