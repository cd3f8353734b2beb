"""What we write, judged by readers that are not ours."""

import os
import random
import stat
import zipfile

import pytest
from installer.sources import WheelFile

from prodwheels.archive import (
    WheelReader,
    WheelWriter,
    find_wheels,
    metadata_text,
    pack,
    wheel_filename,
    wheel_text,
)
from prodwheels.errors import InputError, ProdwheelsError
from support.native import make_wheel
from support.tools import PRODWHEELS, prodwheels, prodwheels_json, run

NAME = "demo-1.0-py3-none-any.whl"
MIB = 1 << 20


def mixed_data(size):
    """Noise, which is stored, between text, which refers back across the chunks' borders."""
    noise = random.Random(0).randbytes(MIB + 1000)
    return ((noise + noise[-20000:] * 90) * 2)[:size]


def validated(wheel):
    with WheelFile.open(wheel) as source:
        source.validate_record()
    with WheelReader(wheel) as reader:
        assert reader.problems() == []
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def add_metadata(writer):
    writer.add_bytes(f"{writer.dist_info}/METADATA", metadata_text("demo", "1.0"))
    writer.add_bytes(f"{writer.dist_info}/WHEEL", wheel_text(["py3-none-any"]))


@pytest.fixture
def unpacked(tmp_path):
    folder = tmp_path / "démo 1.0"
    files = {"demo/__init__.py": "x = 1", 'demo/é, "b".txt': "b", "demo/tool": "#!/bin/sh"}
    with zipfile.ZipFile(make_wheel(tmp_path, "demo", {}, tag="py3-none-any")) as archive:
        archive.extractall(folder)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    (folder / "demo/tool").chmod(0o750)
    return folder


def test_members_of_every_size_come_back(tmp_path):
    sizes = (0, 1, MIB - 1, MIB, MIB + 1, 2 * MIB, 5 * MIB + 7)
    files = {f"demo/{size}": mixed_data(size) for size in sizes}
    with WheelWriter(tmp_path / NAME) as writer:
        for name, data in files.items():
            writer.add_bytes(name, data)
        add_metadata(writer)
    assert files.items() <= validated(tmp_path / NAME).items()
    with WheelReader(tmp_path / NAME) as reader:
        assert {name: reader.open(name, verify=True).read() for name in files} == files
        assert reader.member(f"demo/{sizes[-1]}").compressed_size < 2.3 * MIB


def test_the_bytes_depend_on_neither_threads_nor_file_times(tmp_path, unpacked):
    (unpacked / "demo/large").write_bytes(mixed_data(5 * MIB))
    first = pack(unpacked, tmp_path / "1", threads=1).read_bytes()
    os.utime(unpacked / "demo/large", (1e9, 1e9))
    assert pack(unpacked, tmp_path / "7", threads=7).read_bytes() == first


@pytest.mark.parametrize(
    ("epoch", "stamp"), [("1700000000", (2023, 11, 14, 22, 13, 20)), ("0", (1980, 1, 1, 0, 0, 0))]
)
def test_source_date_epoch_dates_every_member(tmp_path, unpacked, monkeypatch, epoch, stamp):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
    with zipfile.ZipFile(pack(unpacked, tmp_path / "out")) as archive:
        assert {info.date_time for info in archive.infolist()} == {stamp}


def test_pack_keeps_modes_and_writes_record_afresh(tmp_path, unpacked):
    (unpacked / "demo/alias").symlink_to("tool")
    (unpacked / "demo-1.0.dist-info/RECORD.jws").write_text("stale")
    data = prodwheels_json("pack", unpacked, "--output-dir", tmp_path / "out")
    assert data["wheel"] == str(tmp_path / "out" / NAME)
    files = validated(tmp_path / "out" / NAME)
    assert files["demo/alias"] == b"#!/bin/sh"
    assert [name.rpartition("/")[2] for name in files][-3:] == ["METADATA", "WHEEL", "RECORD"]
    with zipfile.ZipFile(data["wheel"]) as archive:
        assert archive.getinfo("demo/tool").external_attr >> 16 == stat.S_IFREG | 0o750


def test_pack_names_the_wheel_from_all_its_tags(tmp_path, unpacked):
    tags = "".join(f"Tag: {python}-none-any\r\n" for python in ("py3", "py2"))
    (unpacked / "demo-1.0.dist-info/WHEEL").write_text(f"Wheel-Version: 1.0\r\nBuild: 2b\r\n{tags}")
    assert pack(unpacked, tmp_path / "out").name == "demo-1.0-2b-py2.py3-none-any.whl"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda at: (at / "demo/l").symlink_to("gone"), "is a link to nothing"),
        (lambda at: (at / "demo/l").symlink_to(at.parent / NAME), "leads out of"),
        (lambda at: (at / "demo/l").symlink_to(".."), "folder that contains it"),
        (lambda at: os.mkfifo(at / "demo/pipe"), "not a regular file"),
        (lambda at: (at / "demo/a\nb").touch(), "control character"),
        (lambda at: (at / os.fsdecode(b"demo/\xff")).touch(), "not UTF-8"),
        (lambda at: (at / "demo-1.0.dist-info/WHEEL").write_text("\ufeff"), "byte-order mark"),
        (lambda at: (at / "other.dist-info").mkdir(), "2 .dist-info folders"),
        (lambda at: (at / "demo-1.0.dist-info/WHEEL").write_text("A: b"), "has no Tag"),
        (lambda at: (at / "demo-1.0.dist-info/WHEEL").write_text("Tag: a-b-../c"), "wheel's name"),
        (lambda at: (at / "demo-1.0.dist-info/METADATA").write_text("Name: a"), "wheel's name"),
    ],
)
def test_pack_refuses_what_no_wheel_can_hold(tmp_path, unpacked, spoil, message):
    spoil(unpacked)
    with pytest.raises(InputError, match=message):
        pack(unpacked, tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_pack_does_not_pack_its_own_output(unpacked):
    result = prodwheels("pack", unpacked, "--output-dir", unpacked / "dist", status=2)
    assert "is inside" in result.stderr


def test_a_copy_is_not_compressed_again(tmp_path):
    source = make_wheel(tmp_path / "in", "demo", {"demo/a": mixed_data(3 * MIB), "demo/e": ""})
    with WheelReader(source) as reader, WheelWriter(tmp_path / source.name) as writer:
        writer.add_bytes("demo/new", "new")
        for member in reader.members:
            writer.copy(reader, member)
        raw = b"".join(reader.raw_chunks(reader.member("demo/a")))
    assert raw in writer.path.read_bytes()
    assert validated(writer.path)["demo/a"] == mixed_data(3 * MIB)


def test_a_copy_that_record_does_not_list_is_hashed(tmp_path):
    source = make_wheel(tmp_path / "in", "demo", {})
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("demo/late", "late")
    with WheelReader(source) as reader, WheelWriter(tmp_path / source.name) as writer:
        for member in reader.members:
            writer.copy(reader, member)
    assert validated(writer.path)["demo/late"] == b"late"


@pytest.mark.parametrize("name", ["demo/a", "../a", "/a", "a//b", "a\\b", "", "demo", "demo/a/b"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def write():
        with WheelWriter(tmp_path / NAME) as writer:
            writer.add_bytes("demo/a", bytes(3 * MIB))
            writer.add_bytes(name, "b")

    (tmp_path / NAME).write_text("old")
    with pytest.raises(InputError, match="cannot put"):
        write()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {NAME: "old"}


def test_a_full_disk_leaves_no_partial_wheel(tmp_path, unpacked):
    (unpacked / "demo/large").write_bytes(mixed_data(3 * MIB))
    limited = ("sh", "-c", 'ulimit -f 1000; exec "$@"', "sh", *PRODWHEELS)
    result = run(*limited, "pack", unpacked, "--output-dir", tmp_path / "out", status=1)
    assert "File too large" in result.stderr
    assert not list((tmp_path / "out").iterdir())


def test_a_wheel_with_no_wheel_file_is_not_written(tmp_path):
    with pytest.raises(ProdwheelsError, match="WHEEL"), WheelWriter(tmp_path / NAME) as writer:
        writer.add_bytes("demo/a", "a")
    assert not list(tmp_path.iterdir())


def test_metadata_values_cannot_add_headers():
    with pytest.raises(InputError, match="line break"):
        metadata_text("demo", "1.0", [("Summary", "a\nRequires-Dist: other")])


def test_file_names_are_normalised():
    name = wheel_filename("My.Demo-x", "1.0+ROCm-6", ["py3-none-linux_x86_64"])
    assert name == "my_demo_x-1.0+rocm.6-py3-none-linux_x86_64.whl"


def test_paths_expand_to_wheels_once_each(tmp_path):
    first, second = (make_wheel(tmp_path / "set", name, {}) for name in "ab")
    (tmp_path / "set/notes.txt").touch()
    assert find_wheels([second, tmp_path / "set"]) == [second, first]
    for path, message in (("set/notes.txt", "not a wheel"), (".", "no wheel in"), ("x", "exist")):
        with pytest.raises(InputError, match=message):
            find_wheels([tmp_path / path])
