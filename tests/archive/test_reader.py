"""Wheels from anywhere: each fault is named, and none does harm."""

import io
import stat
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prodwheels.archive import DamagedArchive, WheelReader
from prodwheels.archive.distinfo import parse_record
from prodwheels.archive.model import RecordEntry
from prodwheels.errors import InputError
from support.native import make_wheel

TEXT = b"".join(b"line %d\n" % number for number in range(2000))
# Offsets of fields in a central directory entry, and in a local header.
CRC, COMPRESSED_SIZE, SIZE, OFFSET = 16, 20, 24, 42
LOCAL_CRC = 14


@pytest.fixture
def wheel(tmp_path):
    return make_wheel(tmp_path, "demo", {"demo/a.txt": TEXT, "demo/b.txt": "b"})


def poke(wheel, position, value):
    data = bytearray(wheel.read_bytes())
    struct.pack_into("<I", data, position, value)
    wheel.write_bytes(data)


def first_entry(wheel):
    return wheel.read_bytes().index(b"PK\x01\x02")


def append(wheel, name, data="x", **fields):
    info = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr(info, data)


def comment(wheel, text):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.comment = text


def rewritten(wheel, file, change=lambda name, data: data, **options):
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(file, "w", 8) as target:
        for name in source.namelist():
            with target.open(name, "w", **options) as member:
                member.write(change(name, source.read(name)))
    wheel.write_bytes(file.getvalue())


def problems(wheel):
    with WheelReader(wheel) as reader:
        return "\n".join(map(str, reader.problems()))


def test_a_pattern_that_matched_no_file_is_not_blamed_for_its_name(tmp_path):
    with pytest.raises(InputError, match="is not a file"):
        WheelReader(tmp_path / "torch-*.whl")


def test_a_sound_wheel_is_described(tmp_path):
    path = make_wheel(tmp_path, "My-Demo", {"a": TEXT}, metadata=["Requires-Dist: numpy"])
    with WheelReader(path) as reader, ThreadPoolExecutor(8) as pool:
        assert (reader.name, str(reader.version)) == ("my-demo", "1.0")
        assert reader.metadata.get_all("Requires-Dist") == ["numpy"]
        assert reader.record["a"].size == reader.member("a").size == len(TEXT)
        assert reader.head("a", 6) == b"line 0"
        assert set(pool.map(lambda _: reader.open("a", verify=True).read(), range(64))) == {TEXT}
        assert reader.extract("a", tmp_path / "out").read_bytes() == TEXT
        assert reader.problems() == []


class Pipe(io.BytesIO):
    def seek(self, *arguments):
        raise OSError


@pytest.mark.parametrize("file", [io.BytesIO, Pipe])
@pytest.mark.parametrize("force_zip64", [False, True])
def test_data_descriptors_and_needless_zip64_are_no_fault(wheel, file, force_zip64):
    rewritten(wheel, file(), force_zip64=force_zip64)
    comment(wheel, b"Nor is a comment.\n")
    assert problems(wheel) == ""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-40], "cut short"),
        (lambda data: b"\n<!DOCTYPE html><title>404</title>", "web page"),
        (lambda data: b"junk" + data, "directory is not where"),
        (lambda data: data.replace(b"dist-info", b"dist-none"), "0 .dist-info folders"),
    ],
)
def test_what_is_no_wheel_is_refused_with_the_cause(wheel, change, message):
    wheel.write_bytes(change(wheel.read_bytes()))
    with pytest.raises(DamagedArchive, match=message) as caught:
        WheelReader(wheel)
    assert caught.value.exit_code == 2


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("../evil", {}, "escapes"),
        ("demo/../../evil", {}, "escapes"),
        ("/evil", {}, "escapes"),
        ("demo\\evil", {}, "plain relative path"),
        ("demo/" + "x" * 300, {}, "too long"),
        ("demo/link", {"external_attr": (stat.S_IFLNK | 0o777) << 16}, "symbolic link"),
        ("demo-1.0.data/lib/x", {}, "under .data must be"),
        ("demo/packed", {"compress_type": zipfile.ZIP_BZIP2}, "compression method 12"),
    ],
)
def test_an_unsafe_member_is_reported_and_never_extracted(wheel, tmp_path, name, fields, message):
    append(wheel, name, **fields)
    assert message in problems(wheel)
    with WheelReader(wheel) as reader:
        with pytest.raises(DamagedArchive, match=message):
            reader.extract(name, tmp_path / "deep/out")
        with pytest.raises(DamagedArchive, match=message):
            reader.refuse_unsafe_members()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [wheel]


def test_extraction_follows_no_link_out_of_its_folder(wheel, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/demo").symlink_to(tmp_path)
    with WheelReader(wheel) as reader, pytest.raises(InputError, match="a link leads"):
        reader.extract("demo/a.txt", tmp_path / "out")


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda wheel: append(wheel, "demo/b.txt"), "2 members of this name"),
        (lambda wheel: append(wheel, "demo"), "both a file and a folder"),
        (lambda wheel: append(wheel, "demo/c.txt"), "demo/c.txt: RECORD does not list it"),
        (lambda wheel: poke(wheel, LOCAL_CRC, 1), "differ in size or CRC"),
        (lambda wheel: poke(wheel, 30, 0x41414141), "differ in name"),
        (lambda wheel: poke(wheel, 0, 0), "local header is missing"),
        (lambda wheel: wheel.write_bytes(wheel.read_bytes() + b"\0"), "does not end where"),
        (lambda wheel: poke(wheel, first_entry(wheel) + 6, 64), "unknown version"),
        (lambda wheel: poke(wheel, first_entry(wheel) + 8, 0x80020), "marked as a patch"),
        (lambda wheel: poke(wheel, first_entry(wheel) + 8, 0x80040), "encrypted"),
        (lambda wheel: append(wheel, "c", extra=b"UT\5\0\1"), "field is cut short"),
        (lambda wheel: comment(wheel, b"PK\x03\x04"), "could hide another archive"),
        (lambda wheel: poke(wheel, -14, 4 + (5 << 16)), "two different counts"),
        (lambda wheel: append(wheel, "c", extra=b"up\6\0\1crc!d"), "a second name"),
        (
            lambda wheel: wheel.write_bytes(wheel.read_bytes().replace(b"b.txt", b"\xc3\xa9.tx")),
            "not marked as UTF-8",
        ),
        # What `wheel tags` once wrote, and uv refuses: a ZIP64 field that nothing calls for.
        (lambda wheel: append(wheel, "c", extra=struct.pack("<HHQ", 1, 8, 5)), "ZIP64 field has 8"),
    ],
)
def test_faults_of_structure_are_data(wheel, spoil, message):
    spoil(wheel)
    assert message in problems(wheel)


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        ("RECORD", b"demo/b.txt", b"demo/c.txt", "demo/c.txt: RECORD lists it"),
        ("RECORD", b",1\n", b",2\n", "RECORD says 2"),
        ("RECORD", b",1\n", b"\n", "line 2 is not"),
        ("RECORD", b"sha256", b"md5", "no SHA-256"),
        ("METADATA", b"1.0", b"2.0", "unlike the wheel's file name"),
        ("METADATA", b"1.0", b"1" * 5000, "unlike the wheel's file name"),
        ("METADATA", b"1.0\n", b"1.0\nAuthor: \xe9\n", "not UTF-8"),
        ("WHEEL", b"Wheel-", b"\xef\xbb\xbfWheel-", "byte-order mark"),
        ("WHEEL", b"1.0", b"2.0", "installers know only 1.x"),
    ],
)
def test_faults_of_metadata_are_data(wheel, member, old, new, message):
    rewritten(wheel, io.BytesIO(), lambda n, d: d.replace(old, new) if n.endswith(member) else d)
    assert message in problems(wheel)


def test_changed_content_is_caught_by_record(wheel):
    rewritten(wheel, io.BytesIO(), lambda name, data: b"c" if name == "demo/b.txt" else data)
    with WheelReader(wheel) as reader, pytest.raises(DamagedArchive, match="hash in RECORD"):
        reader.open("demo/b.txt", verify=True).read()


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (CRC, 1, "does not match its CRC"),
        (SIZE, 100, "declared 100 bytes"),
        (SIZE, 10**6, "declared 1000000 bytes"),
        (COMPRESSED_SIZE, 100, "cut short"),
    ],
)
def test_a_member_that_belies_its_entry_fails_and_leaves_no_file(wheel, field, value, message):
    poke(wheel, first_entry(wheel) + field, value)
    with WheelReader(wheel) as reader, pytest.raises(DamagedArchive, match=message):
        reader.extract("demo/a.txt", wheel.parent)
    assert not (wheel.parent / "demo/a.txt").exists()


def test_members_that_share_their_data_are_a_bomb(wheel):
    poke(wheel, wheel.read_bytes().index(b"PK\x01\x02", first_entry(wheel) + 1) + OFFSET, 0)
    with pytest.raises(DamagedArchive, match="overlaps"):
        WheelReader(wheel)


@pytest.mark.parametrize(("gibibytes", "message"), [(17, "limit is 16"), (1000, "limit is 64")])
def test_a_size_beyond_the_limits_is_refused_unread(wheel, gibibytes, message):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("huge", "x")
        archive.getinfo("huge").file_size = gibibytes << 30
    with pytest.raises(DamagedArchive, match=message), WheelReader(wheel) as reader:
        next(reader.chunks("huge"))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = make_wheel(tmp_path_factory.mktemp("fuzz"), "demo", {"demo/a.txt": TEXT[:300]})
    rewritten(path, io.BytesIO(), force_zip64=True)
    return path, path.read_bytes()


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=8)), max_size=3))
def test_any_damage_gives_our_error_or_the_right_bytes(sound, changes):
    path, original = sound
    data = bytearray(original)
    for fraction, new in changes:
        start = int(fraction * len(data))
        data[start : start + len(new)] = new
    path.write_bytes(data)
    try:
        with WheelReader(path) as reader:
            found = reader.problems()
            files = {m.name: reader.open(m, verify=True).read() for m in reader.members}
    except DamagedArchive:
        assert data != original
    else:
        assert found or files["demo/a.txt"] == TEXT[:300]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_record_as_other_tools_write_it(end):
    text = end.join(['\ufeff"a,b.py",sha256=x=,1', "", "dir\\c.py,,", "é\u2028.py,,2", ""])
    assert parse_record(text.encode(), 9) == {
        "a,b.py": RecordEntry("sha256=x", 1),
        "dir/c.py": RecordEntry("", None),
        "é\u2028.py": RecordEntry("", 2),
    }
    for line in ("d,", "d,,,", "d,,big", "d" * 200_000 + ",,"):
        with pytest.raises(ValueError, match="line 5 is not"):
            parse_record(f"{text}{line}{end}e,,".encode(), 9)
