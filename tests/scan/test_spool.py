"""A spooled library always reads as itself, and a scan of a usual one inflates it only once."""

import io
import os
import random
import struct
import tempfile
from unittest.mock import Mock

import pytest

from prodwheels.archive import WheelReader
from prodwheels.binary import read_fatbin
from prodwheels.errors import InputError
from prodwheels.scan import partial_copy, scan_library, scan_wheel, spool
from prodwheels.scan.evidence import Rule
from prodwheels.scan.partial_copy import PartialCopy
from support.gpu_code import cuda_library
from support.native import make_wheel

MIB = 1 << 20
SOURCE = f"""
__asm__(".text\\n.fill {20 * MIB}, 1, 0x90");
__asm__(".section .debug_str\\n.fill {4 * MIB}, 1, 0x41\\n.asciz \\"for debuggers\\"");
__asm__(".fill {4 * MIB}, 1, 0x41\\n.text");
const char mark[] = "libopened.so.1";
"""


def fatbin(*sms):
    cubin = b"\x7fELF".ljust(MIB // 4, b"k")
    entry = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
    body = b"".join(entry.pack(2, entry.size, len(cubin), 0, 0, 0, sm, 0, 0) + cubin for sm in sms)
    return struct.pack("<4sHHQ", b"\x50\xed\x55\xba", 1, 16, len(body)) + body


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """20 MiB each of machine code and of kernels, and 8 MiB for debuggers."""
    library = tmp_path_factory.mktemp("spool") / "libbig.so"
    cuda_library(library, *[fatbin(80, 90)] * 40, source=SOURCE, flags=["-Wl,-z,separate-code"])
    return library, make_wheel(library.parent, "app", {"app/libbig.so": library})


@pytest.fixture
def work(monkeypatch):
    """The members that were inflated, and the sizes of the writes to temporary files."""
    inflated, written = [], []
    chunks, write = WheelReader.chunks, os.pwrite

    def counted_chunks(self, member, **options):
        inflated.append(self.member(member).name)
        return chunks(self, member, **options)

    def counted_write(fd, data, offset):
        written.append(len(data))
        return write(fd, data, offset)

    monkeypatch.setattr(WheelReader, "chunks", counted_chunks)
    monkeypatch.setattr(partial_copy.os, "pwrite", counted_write)
    return inflated, written


def test_code_kernels_and_debug_data_are_left_out_and_nothing_is_lost(big, work):
    (found,), (whole,) = scan_wheel(big[1]).binaries, scan_library(big[0]).binaries

    assert found.code == whole.code
    assert found.code.counts == {"sm_80": 40, "sm_90": 40}
    assert (found.elf, found.symbols) == (whole.elf, whole.symbols)
    assert found.library_names == {"libopened.so.1"}
    assert work[0].count("app/libbig.so") == 1
    assert sum(work[1]) < 8 * MIB


def test_the_headers_that_are_followed_are_in_proportion_to_the_wheel(tmp_path, monkeypatch):
    library = cuda_library(tmp_path / "libk.so", fatbin() * (MIB // 2))
    wheel, read = make_wheel(tmp_path, "app", {"app/libk.so": library}), Mock(wraps=read_fatbin)
    monkeypatch.setattr(spool, "read_fatbin", read)

    with pytest.raises(InputError, match="than a real file of its size"):
        scan_wheel(wheel)
    assert 0 < read.call_count < wheel.stat().st_size / 64


@pytest.mark.parametrize("passes", [1, 2])
def test_evidence_is_found_in_what_would_be_left_out(tmp_path, big, work, passes):
    """A rule that goes by the SONAME cannot be foreseen, which only costs time."""
    name = "app/libbig.so" if passes == 1 else "app/librenamed.so"
    wheel = big[1] if passes == 1 else make_wheel(tmp_path, "app", {name: big[0]})
    rules = {"debug": [Rule("libbig.so", text=("for debuggers",))]}
    assert scan_wheel(wheel, evidence=rules).features == ("debug",)
    assert work[0].count(name) == passes


@pytest.mark.parametrize("seed", range(20))
def test_any_read_of_a_partial_copy_gives_the_streams_own_bytes(seed):
    chance = random.Random(seed)
    data = chance.randbytes(300_000)

    def chunks():
        stream = io.BytesIO(data)
        return iter(lambda: stream.read(chance.randrange(1, 50_000)), b"")

    def read_somewhere(near):
        start, size = max(near + chance.randrange(-9000, 9000), 0), chance.randrange(9000)
        copy.seek(start)
        assert copy.read(size) == data[start : start + size]

    with tempfile.TemporaryFile(buffering=0) as file:
        copy = PartialCopy(file, len(data), chunks(), chunks)
        for end in sorted(chance.sample(range(len(data)), 8)):
            chance.choice([copy.keep, copy.drop])(end, chance.choice([b"", data[end - 9 : end]]))
            if seed % 2:
                read_somewhere(end)
        copy.finish()
        for _ in range(20):
            read_somewhere(chance.randrange(len(data)))
        copy.seek(0)
        assert copy.read() == data
