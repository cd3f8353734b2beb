"""A wheel's member as a seekable file: seeking in its deflate stream would inflate it again.

Writing a large library out costs a third as much as inflating it, and a scan reads little of it.
So its machine code, its symbols for debuggers and the bodies of its GPU kernels are left out. Which
bytes those are is a guess, as the table of sections comes last. A wrong guess only costs time: to
read a byte that was left out, the member is inflated again.
"""

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, pairwise
from typing import IO, cast

from prodwheels.archive import Member, WheelReader
from prodwheels.binary import FATBIN_MAGIC, FormatError, Region, UnsupportedFormat, read_fatbin
from prodwheels.binary.layout import PF_X, PT_LOAD, read_header, read_segments
from prodwheels.errors import ProdwheelsError
from prodwheels.scan.partial_copy import MARGIN, READ_AHEAD, PartialCopy

_IN_MEMORY = 4 << 20
_LEAST_CODE = 16 << 20  # Less than that may be searched for AVX.
_LEAST_UNMAPPED = 4 << 20
_LEAST_KERNEL = 32 << 10
# A few fat binaries in a row may be among the constants, which are searched.
_LEAST_ROW = 4 << 20
# Real code deflates to more than this. A file with more headers is written out as it is.
_STORED_BYTES_A_HEADER = 64
_FATBIN = FATBIN_MAGIC + b"\1\0"
_SECTION_NAMES = b"\0.shstrtab\0"


@contextmanager
def spooled(
    wheel: WheelReader,
    member: Member,
    first: bytes,
    rest: Iterable[bytes],
    *,
    is_searched: bool = False,
) -> Iterator[IO[bytes]]:
    """Unpack a member, given as its first chunk and the rest.

    If it `is_searched` for strings, only its machine code is left out.
    """
    if member.size <= _IN_MEMORY:
        yield io.BytesIO(b"".join((first, *rest)))
        return
    try:
        with tempfile.TemporaryFile(buffering=0) as file:
            copy = PartialCopy(
                file, member.size, chain([first], rest), lambda: wheel.chunks(member)
            )
            turns = iter(range(member.compressed_size // _STORED_BYTES_A_HEADER))
            _leave_out_the_unread(copy, first, is_searched, turns)
            copy.finish()
            yield cast(IO[bytes], copy)
    except OSError as error:
        raise ProdwheelsError(
            f"cannot unpack {member.name} into {tempfile.gettempdir()}: {error.strerror}",
            "Free some disk space, or set TMPDIR to a folder that has more.",
        ) from error


def _leave_out_the_unread(
    copy: PartialCopy, head: bytes, is_searched: bool, turns: Iterator[int]
) -> None:
    image = Region.whole(io.BytesIO(head))
    try:
        header = read_header(image)
        loads = [one for one in read_segments(image, header) if one.type == PT_LOAD]
    except (FormatError, UnsupportedFormat):
        return
    if header.machine in ("amdgpu", "cuda"):
        return
    loads.sort(key=lambda segment: segment.offset)
    starts = [*(segment.offset for segment in loads), copy.size]
    for segment, (start, following) in zip(loads, pairwise(starts), strict=True):
        end = start + segment.file_size
        # Where the linker keeps data out of the code's segment, that is not the first.
        if segment.flags & PF_X and start and segment.file_size >= _LEAST_CODE:
            copy.keep(start + MARGIN)
            copy.drop(end - MARGIN)
        elif not is_searched:
            _leave_out_kernels(copy, end, turns)
        if not is_searched and following - end >= _LEAST_UNMAPPED:
            sections = header.section_table[0]
            for hole in ((end, min(sections, following)), (max(sections, end), following)):
                _leave_out_unmapped(copy, *hole)


def _leave_out_unmapped(copy: PartialCopy, start: int, end: int) -> None:
    """Drop the debuggers' tables, but not the names of the sections, which lie among them."""
    if end - start >= _LEAST_UNMAPPED:
        copy.keep(start + MARGIN)
        if copy.drop(end - MARGIN, until=_SECTION_NAMES):
            copy.keep(copy.arrived + 2 * MARGIN)
            copy.drop(end - MARGIN)


def _leave_out_kernels(copy: PartialCopy, end: int, turns: Iterator[int]) -> None:
    """Keep only the headers in each long row of fat binaries before `end`. Each takes a turn."""
    image = Region(cast(IO[bytes], copy), 0, min(end, copy.size))
    for _, kernel in zip(turns, _kernels(copy, image, turns), strict=False):
        if kernel.size >= _LEAST_KERNEL:
            copy.keep(kernel.start + READ_AHEAD)
            copy.drop(kernel.start + kernel.size)


def _kernels(copy: PartialCopy, image: Region, turns: Iterator[int]) -> Iterator[Region]:
    for _ in turns:
        if not copy.keep(image.size, until=_FATBIN):
            return
        start = offset = copy.arrived
        with suppress(FormatError, UnsupportedFormat):  # The row has ended.
            for _ in turns:
                size, entries = read_fatbin(image, offset)
                if offset + size - start > _LEAST_ROW:
                    yield from (entry.stored for entry in entries)
                offset = image.skip_padding(offset + size)
