"""Decompressing GPU code as a stream, so that a bomb costs time up to a limit but no memory."""

import zlib
from collections.abc import Iterator
from struct import Struct
from typing import IO, Literal, cast

import lz4.block
import zstandard

from prodwheels.binary.region import CHUNK, FormatError, Region, UnsupportedFormat

Method = Literal["zlib", "zstd", "lz4"]

MAX_EXPANDED = 16 << 30
_MAX_WINDOW = 256 << 20  # Twice what clang asks of zstd.
_STEP = 1 << 16
_ZSTD_BLOCK = Struct("<HB")


def expand(packed: Region, method: Method, size: int) -> Iterator[bytes]:
    """The `size` bytes that `packed` holds. A reader that stops early pays for no more."""
    if size > (_MAX_WINDOW if method == "lz4" else MAX_EXPANDED):
        raise UnsupportedFormat(f"GPU code that expands to {size} bytes is too large to read")
    left = size
    for chunk in _chunks(packed, method, size):
        left -= len(chunk)
        if left < 0:
            break
        yield chunk
        if not left:
            return
    if left:
        raise FormatError(f"compressed GPU code does not expand to the {size} bytes it claims")


def stream_size(packed: Region, method: Method, size: int) -> int:
    """How much of `packed` its first stream takes, for a header that does not say."""
    if method == "zstd":
        return _zstd_frame_size(packed)
    for _, consumed, ended in _inflate(packed, min(size, MAX_EXPANDED)):
        if ended:
            return consumed
    raise FormatError("compressed GPU code is cut short")


def _chunks(packed: Region, method: Method, size: int) -> Iterator[bytes]:
    try:
        if method == "zstd":
            decompressor = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW)
            yield from decompressor.read_to_iter(cast(IO[bytes], _Reader(packed)), _STEP, _STEP)
        elif method == "zlib":
            yield from (chunk for chunk, _, _ in _inflate(packed, size))
        else:  # One block, which cannot be streamed.
            yield lz4.block.decompress(packed.peek(0, 2 * size + 64), uncompressed_size=size)
    except (zstandard.ZstdError, lz4.block.LZ4BlockError) as error:
        raise _failure(error) from error


def _failure(error: Exception) -> Exception:
    """Translate a decompressor's error, whose text alone tells damage from a lack of memory."""
    if str(error).startswith("Error -4 ") or "Allocation error" in str(error):  # zlib, zstd
        return MemoryError(str(error))
    kind = UnsupportedFormat if "too much memory" in str(error) else FormatError  # _MAX_WINDOW
    return kind(f"compressed GPU code cannot be read: {error}")


def _inflate(packed: Region, limit: int) -> Iterator[tuple[bytes, int, bool]]:
    """Each piece of output, the input consumed so far, and whether the stream has ended."""
    stream, offset = zlib.decompressobj(), 0
    while not stream.eof and limit >= 0:
        data = packed.peek(offset, _STEP)
        try:
            chunk = stream.decompress(data, CHUNK)
        except zlib.error as error:
            raise _failure(error) from error
        if not data and not chunk:
            return
        offset += len(data) - len(stream.unused_data if stream.eof else stream.unconsumed_tail)
        limit -= len(chunk)
        yield chunk, offset, stream.eof


def _zstd_frame_size(packed: Region) -> int:
    head = packed.peek(0, 18)
    try:
        offset = zstandard.frame_header_size(head)
        has_checksum = zstandard.get_frame_parameters(head).has_checksum
    except zstandard.ZstdError as error:
        raise _failure(error) from error
    for _ in range(MAX_EXPANDED >> 14):
        low, high = packed.unpack(_ZSTD_BLOCK, offset, "compressed GPU code")
        last, kind, size = low & 1, low >> 1 & 3, (high << 16 | low) >> 3
        offset += 3 + (1 if kind == 1 else size)  # A run-length block stores a single byte.
        if last:
            return offset + 4 * has_checksum
    raise FormatError("compressed GPU code does not end")


class _Reader:
    def __init__(self, region: Region) -> None:
        self._region, self._offset = region, 0

    def read(self, size: int) -> bytes:
        data = self._region.peek(self._offset, size)
        self._offset += len(data)
        return data
