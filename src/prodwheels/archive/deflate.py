"""Deflating a member in chunks that join into one stream, so that it can use every core."""

from zlib_ng import zlib_ng

WINDOW_BYTES = 32 << 10

_LEVEL = 6


def deflate_chunk(data: bytes, window: bytes, last: bool) -> bytes:
    """`window` is the end of the previous chunk, which this one may refer back into."""
    # A fresh compressor: the bytes then do not depend on which thread had which chunk.
    compressor = zlib_ng.compressobj(_LEVEL, wbits=-zlib_ng.MAX_WBITS, zdict=window)
    ending = zlib_ng.Z_FINISH if last else zlib_ng.Z_SYNC_FLUSH
    return compressor.compress(data) + compressor.flush(ending)
