"""Writing an offload bundle that holds only some of another's entries."""

import hashlib
import struct
import zlib
from collections.abc import Iterator
from typing import IO

import zstandard

from prodwheels.binary import BUNDLE_MAGIC, COMPRESSED_BUNDLE_MAGIC, Bundle, BundleEntry, Region

PAGE = 4096
_METHOD_NUMBERS = {"zlib": 0, "zstd": 1}
_SIZE_FIELDS = {1: "I", 2: "II", 3: "QQ"}


def align_up(number: int, alignment: int) -> int:
    return -(-number // alignment) * alignment


def alignment_of(*offsets: int) -> int:
    """The largest power of two, up to a page, that divides them all."""
    return min(offset & -offset for offset in (*offsets, PAGE) if offset)


def write_bundle(
    source: IO[bytes], bundle: Bundle, kept: list[BundleEntry], out: IO[bytes]
) -> None:
    """Append a bundle of the same format to `out`. It is never larger than the original."""
    start = out.tell()
    if len(kept) < len(bundle.entries):
        if bundle.method:
            _write_compressed(bundle, kept, out)
        else:
            out.writelines(_plain_chunks(bundle, kept))
        if out.tell() - start <= bundle.size:
            return
        out.truncate(out.seek(start))
    out.writelines(Region(source, bundle.offset, bundle.size).chunks())


def _plain_chunks(bundle: Bundle, kept: list[BundleEntry]) -> Iterator[bytes]:
    alignment = alignment_of(*(entry.offset for entry in bundle.entries))
    table = BUNDLE_MAGIC + struct.pack("<Q", len(kept))
    end = len(table) + sum(24 + len(entry.id.encode()) for entry in kept)
    gaps = []
    for entry in kept:
        offset = align_up(end, alignment)
        table += struct.pack("<QQQ", offset, entry.size, len(entry.id.encode())) + entry.id.encode()
        gaps.append(offset - end)
        end = offset + entry.size
    yield table
    for entry, gap in zip(kept, gaps, strict=True):
        yield bytes(gap)
        yield from bundle.entry_chunks(entry) if entry.size else ()


def _write_compressed(bundle: Bundle, kept: list[BundleEntry], out: IO[bytes]) -> None:
    fields = _SIZE_FIELDS[bundle.version]
    header = struct.Struct(f"<4sHH{fields}8s")
    start = out.tell()
    out.write(bytes(header.size))
    digest, plain_size = hashlib.md5(usedforsecurity=False), 0
    if bundle.method == "zstd":
        settings = zstandard.ZstdCompressionParameters.from_level(3, enable_ldm=True, window_log=27)
        stream = zstandard.ZstdCompressor(compression_params=settings).compressobj()
        compress, flush = stream.compress, lambda: stream.flush()
    else:
        deflate = zlib.compressobj()
        compress, flush = deflate.compress, lambda: deflate.flush()
    for chunk in _plain_chunks(bundle, kept):
        digest.update(chunk)
        plain_size += len(chunk)
        out.write(compress(chunk))
    out.write(flush())
    end = out.tell()
    sizes = (end - start, plain_size)[-len(fields) :]
    method = _METHOD_NUMBERS[str(bundle.method)]
    out.seek(start)
    out.write(header.pack(COMPRESSED_BUNDLE_MAGIC, bundle.version, method, *sizes, digest.digest()))
    out.seek(end)
