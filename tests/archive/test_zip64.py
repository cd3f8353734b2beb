"""Beyond 4 GiB and 65,535 members. The large files are sparse."""

import io
import os
import shutil
import sys
import zipfile

import pytest
from isal.isal_zlib import crc32

from prodwheels.archive import Member, WheelReader, WheelWriter, metadata_text, wheel_text
from prodwheels.archive.zipwriter import ZipWriter
from support.native import make_wheel
from support.tools import PRODWHEELS, fresh_venv, need, pip_install, run

MIB, GIB = 1 << 20, 1 << 30
PEAK_KILOBYTES = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@pytest.fixture
def roomy(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def test_a_member_over_4_gib_is_packed_in_flat_memory_and_installs(roomy):
    with zipfile.ZipFile(make_wheel(roomy, "big", {"big/a": "a"}, tag="py3-none-any")) as archive:
        archive.extractall(roomy / "unpacked")
    with (roomy / "unpacked/big/Data").open("wb") as file:
        file.seek(4 * GIB)
        file.write(b"the end")
    command = (*PRODWHEELS, "pack", roomy / "unpacked", "--output-dir", roomy / "out")
    wheel, peak = run(sys.executable, "-c", PEAK_KILOBYTES, *command).stdout.splitlines()
    assert int(peak) < 200_000

    def uv_install(python, *arguments):
        run(need("uv"), "pip", "install", "--offline", "--no-cache", "--python", python, *arguments)

    for install in (pip_install, uv_install):
        install(fresh_venv(roomy / "venv"), "--no-index", wheel)
        (installed,) = roomy.glob("venv/lib/python*/site-packages/big/Data")
        with installed.open("rb") as file:
            file.seek(4 * GIB - 1)
            assert file.read() == b"\0the end"
        shutil.rmtree(roomy / "venv")


def test_members_that_start_beyond_4_gib_are_found(roomy):
    zeros, count = bytes(MIB), 4097

    class Sparse(io.FileIO):
        def write(self, data):
            if data is not zeros:
                return super().write(data)
            self.seek(MIB, os.SEEK_CUR)
            return MIB

    crc = 0
    for _ in range(count):
        crc = crc32(zeros, crc)
    path = roomy / "far-1.0-py3-none-any.whl"
    with Sparse(path, "w") as file:
        writer = ZipWriter(file, epoch=0, threads=1)
        writer.add_raw(Member("zeros", count * MIB, 0o644, crc, count * MIB, 0, 0), [zeros] * count)
        with WheelReader(make_wheel(roomy / "in", "far", {"far/a": "a"})) as source:
            for member in source.members:
                writer.add_raw(member, source.raw_chunks(member))
        writer.finish()
    with zipfile.ZipFile(path) as archive:
        assert archive.getinfo("far/a").header_offset > 4 * GIB
        assert archive.read("far/a") == b"a"
    with WheelReader(path) as reader:
        assert reader.read("far/a") == b"a"
        assert [str(problem) for problem in reader.problems()] == ["zeros: RECORD does not list it"]


def test_more_members_than_sixteen_bits_count(tmp_path):
    with WheelWriter(tmp_path / "many-1.0-py3-none-any.whl") as writer:
        for number in range(1 << 16):
            writer.add_bytes(f"many/{number}", b"")
        writer.add_bytes("many-1.0.dist-info/METADATA", metadata_text("many", "1.0"))
        writer.add_bytes("many-1.0.dist-info/WHEEL", wheel_text(["py3-none-any"]))
    with zipfile.ZipFile(writer.path) as archive, WheelReader(writer.path) as reader:
        assert len(archive.namelist()) == len(reader.members) == (1 << 16) + 3
