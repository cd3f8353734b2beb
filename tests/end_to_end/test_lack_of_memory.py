"""Readers tell a failed allocation from damage in what they read."""

import sys

import pytest

from prodwheels.wheelset.python_source import parse
from support.tools import run

SCRIPT = """
import io, resource, zstandard
from prodwheels.binary import Region
from prodwheels.binary.compression import expand
from prodwheels.wheelset.python_source import parse

{prepare}
with open("/proc/self/statm") as statm:
    limit = int(statm.read().split()[0]) * resource.getpagesize() + ({spare} << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
try:
    print(bool({read}))
except MemoryError:
    print("MemoryError")
"""
LARGE_WINDOW = """
stream = zstandard.ZstdCompressor(
    compression_params=zstandard.ZstdCompressionParameters(window_log=27)
).compressobj()
data = stream.compress(b"code") + stream.flush()
"""


@pytest.mark.parametrize(("spare", "result"), [(16, "MemoryError"), (400, "True")])
@pytest.mark.parametrize(
    ("prepare", "read"),
    [
        (LARGE_WINDOW, "list(expand(Region.whole(io.BytesIO(data)), 'zstd', 4))"),
        ("data = b'a;' * 50_000", "parse(data)"),
    ],
    ids=["GPU code", "Python source"],
)
def test_sound_input_is_read_or_memory_is_blamed(prepare, read, spare, result):
    script = SCRIPT.format(prepare=prepare, read=read, spare=spare)
    assert run(sys.executable, "-c", script).stdout.strip() == result


def test_source_that_overflows_the_parsers_stack_is_only_unreadable():
    assert parse(b"-" * 20_000 + b"1") is None
