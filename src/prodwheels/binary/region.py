"""Reading part of a file without trusting the offsets and sizes that the file gives."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from struct import Struct
from typing import IO, Any

from prodwheels.errors import InputError

CHUNK = 1 << 20


class FormatError(InputError):
    """The bytes are not what their format promises."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "Build or download the file again.")


class UnsupportedFormat(InputError):
    """The bytes may be sound, but they are of an unknown kind, or beyond a limit."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "Try a newer prodwheels.")


@dataclass(frozen=True, slots=True)
class Region:
    """`size` bytes of a seekable file, from `start`. Offsets given to it are relative."""

    file: IO[bytes]
    start: int
    size: int

    @classmethod
    def whole(cls, file: IO[bytes]) -> "Region":
        return cls(file, 0, file.seek(0, os.SEEK_END))

    def part(self, offset: int, size: int, what: str) -> "Region":
        self._require(offset, size, what)
        return Region(self.file, self.start + offset, size)

    def read(self, offset: int, size: int, what: str) -> bytes:
        self._require(offset, size, what)
        return self.peek(offset, size)

    def peek(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes: fewer at the end of the region."""
        if not 0 <= offset < self.size:
            return b""
        self.file.seek(self.start + offset)
        return self.file.read(min(size, self.size - offset))

    def unpack(self, layout: Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def chunks(self) -> Iterator[bytes]:
        for offset in range(0, self.size, CHUNK):
            yield self.peek(offset, CHUNK)

    def skip_padding(self, offset: int) -> int:
        """The offset of the next byte that is not zero, or else the size."""
        step = 64
        while block := self.peek(offset, step):
            if block.count(0) < len(block):
                return offset + len(block) - len(block.lstrip(b"\0"))
            offset += len(block)
            step = min(step * 8, CHUNK)
        return self.size

    def _require(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError(
                f"{what} is cut short: it ends at byte {offset + size} of {self.size}"
            )
