"""A cached scan is used for the same bytes and the same question, and for nothing else."""

import os
import shutil
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from types import SimpleNamespace

import msgpack
import pytest

from prodwheels import api, resources
from prodwheels.errors import InputError
from prodwheels.parts import Part
from prodwheels.scan import reuse, scan_wheel, stored
from prodwheels.scan import wheel as scanning
from prodwheels.scan.cache import ScanCache
from prodwheels.scan.evidence import Rule
from support.gpu_code import embedding as with_section
from support.gpu_code import hip_library, kpack, kpack_reference, relabelled_bundle
from support.native import compile_library, make_wheel
from support.tools import prodwheels

ALPHA, BETA = ({name: [Rule("libk*", text=(f"USE_{name}",))]} for name in ("alpha", "beta"))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return hip_library(
        tmp_path_factory.mktemp("cache") / "libk.so",
        relabelled_bundle("gfx90a", "gfx942"),
        relabelled_bundle("gfx90a"),
        source='#include <stdio.h>\nint f(void) { return puts("USE_alpha USE_beta libz.so.1"); }',
    )


@pytest.fixture
def wheel(tmp_path, library):
    """Its first member is stored as it is, and lies far from the end of the file."""
    files = {"app/first.txt": "old text", "app/libk.so": library, "app/noise": os.urandom(1 << 17)}
    packed = make_wheel(tmp_path / "packed", "app", files)
    with zipfile.ZipFile(packed) as old, zipfile.ZipFile(tmp_path / packed.name, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    return tmp_path / packed.name


@pytest.fixture
def scans(monkeypatch):
    """The wheels that were really read."""
    read, run = [], scanning._Scan.run
    monkeypatch.setattr(
        scanning._Scan, "run", lambda self, one, pool: read.append(one.path) or run(self, one, pool)
    )
    return read


def rewrite(wheel, old, new):
    """Change bytes in place, keeping the inode, the size and the time of modification."""
    before, position = wheel.stat(), wheel.read_bytes().index(old)
    with wheel.open("r+b") as file:
        file.seek(position)
        file.write(new)
    os.utime(wheel, ns=(before.st_atime_ns, before.st_mtime_ns))


def plain(value):
    """A report as values that compare by content and by type."""
    if is_dataclass(value):
        return type(value), [plain(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, dict):
        return [(plain(key), plain(item)) for key, item in value.items()]
    return type(value), [*map(plain, value)] if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("deep", [True, False])
def test_a_cached_report_equals_a_new_one(tmp_path, library, scans, deep):
    reference = [kpack_reference("lib/libx.so#0", "../.kpack/app_@GFXARCH@.kpack")]
    files = {
        "app/__init__.py": "import ctypes",
        "app/libk.so": library,
        "app/libx.so": with_section(tmp_path / "libx.so", ".rocm_kpack_ref", reference),
        "app/libcut.so.1": library.read_bytes()[:20],
        "app/.kpack/app_gfx942.kpack": kpack({"lib/libx.so#0": {"gfx942": 7}}),
        "app/rocblas/TensileLibrary_lazy_gfx90a.dat": "12345",
        "app/app.pc": "prefix=/home/builder/app",
        "../escapes": "",
    }
    wheel = make_wheel(tmp_path, "app", files, metadata=["Requires-Dist: numpy"])
    parts = [Part("extra", "more", ("libk.so",), kernels=(".kd",))]
    new, cached = (scan_wheel(wheel, evidence=ALPHA, deep=deep, parts=parts) for _ in range(2))

    assert len(scans) == 1
    assert plain(cached) == plain(new)
    assert cached.unread
    if deep:
        assert cached.features == ("alpha",)
        assert any(binary.kpack for binary in cached.binaries)
        assert any(binary.code.optional for binary in cached.binaries)


def test_a_copy_is_recognised_but_not_under_another_name(tmp_path, wheel, scans):
    (tmp_path / "out").mkdir()
    copy = tmp_path / "out" / wheel.name
    shutil.copyfile(wheel, copy)
    scan_wheel(wheel)
    assert (scan_wheel(copy).path, scans) == (copy, [wheel])

    renamed = scan_wheel(copy.rename(copy.with_name(copy.name.replace("1.0", "2.0"))))
    assert str(renamed.version) == "2.0"
    assert "unlike the wheel's file name" in str(renamed.problems[0])


def test_changed_bytes_are_seen_though_size_and_time_are_the_same(wheel):
    assert not scan_wheel(wheel).problems
    rewrite(wheel, b"old text", b"new text")
    assert "CRC" in scan_wheel(wheel).problems[0].message
    rewrite(wheel, b"new text", b"old text")
    assert not scan_wheel(wheel).problems


@pytest.mark.parametrize("is_settled", [True, False])
def test_a_wheel_that_changes_during_its_scan_is_not_kept(
    wheel, monkeypatch, scan_cache, is_settled
):
    run, status = scanning._Scan.run, wheel.stat()

    def run_on_other_bytes(self, reader, pool):
        time.sleep(0.02)  # A tick of the file system's clock.
        rewrite(wheel, b"old text", b"new text")
        return run(self, reader, pool)

    with monkeypatch.context() as patch:
        patch.setattr(scanning._Scan, "run", run_on_other_bytes)
        if is_settled:
            patch.setattr(reuse, "time", SimpleNamespace(time=lambda: time.time() + 3600))
        else:  # Both writes fall in one tick, so the file's times do not tell.
            patch.setattr(os, "fstat", lambda _: status)
        assert scan_wheel(wheel).problems
    assert not scan_cache.exists()


def test_an_error_in_the_judging_loses_no_scan(wheel, scans, monkeypatch):
    hash_piece = reuse._WheelFile._hash
    monkeypatch.setattr(reuse, "_SETTLED_SECONDS", -1)
    monkeypatch.setattr(reuse, "_PIECE", wheel.stat().st_size // 40)  # More than there are threads.
    monkeypatch.setattr(reuse._WheelFile, "_hash", lambda *a: time.sleep(0.01) or hash_piece(*a))
    with (
        pytest.raises(LookupError),
        scanning.scanned_wheels([wheel], reuse.Question({}, True, None)),
    ):
        raise LookupError
    assert scan_wheel(wheel).binaries
    assert len(scans) == 1


def test_a_wheel_that_is_replaced_as_its_scan_starts_is_not_kept(
    tmp_path, wheel, monkeypatch, scan_cache
):
    other = make_wheel(tmp_path / "other", "app", {"app/other.txt": ""})
    link = tmp_path / "links" / wheel.name
    link.parent.mkdir()
    link.symlink_to(wheel)

    def switch(cache, key):
        link.unlink()
        link.symlink_to(other)

    monkeypatch.setattr(ScanCache, "read", switch)
    assert not scan_wheel(link).binaries
    assert not scan_cache.exists()


def test_another_prodwheels_and_another_depth_read_again(wheel, scans, monkeypatch):
    assert scan_wheel(wheel, deep=False).binaries[0].symbols is None
    assert scan_wheel(wheel).binaries[0].symbols
    assert scan_wheel(wheel, deep=False).binaries[0].symbols is None
    assert len(scans) == 2
    monkeypatch.setattr(reuse, "_SCANNER", "newer")
    scan_wheel(wheel)
    assert len(scans) == 3


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_deep_scan_answers_a_shallow_question(tmp_path, library, scans, monkeypatch, is_damaged):
    files = {
        "app/__init__.py": "import ctypes",
        "app/libk.so": library,
        "app/.kpack/app_gfx942.kpack": b"cut" if is_damaged else kpack({"x#0": {"gfx942": 7}}),
        "app/rocblas/TensileLibrary_lazy_gfx90a.dat": "12345",
        "app/app.pc": "prefix=/home/builder/app",
    }
    wheel = make_wheel(tmp_path, "app", files)
    scan_wheel(wheel, evidence=ALPHA, parts=[Part("extra", "more", ("libk.so",), kernels=("k",))])
    shallow = scan_wheel(wheel, deep=False)
    assert len(scans) == (2 if is_damaged else 1)

    monkeypatch.setenv("PRODWHEELS_SCAN_CACHE", "off")
    assert plain(shallow) == plain(scan_wheel(wheel, deep=False))


def test_the_digest_of_the_tool_follows_its_code(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_PACKAGE", tmp_path)
    (tmp_path / "binary").mkdir()
    digests = set()
    for text in ("LIMIT = 1", "LIMIT = 2"):
        (tmp_path / "binary/elf.py").write_text(text)
        digests.add(resources.source_digest())
    assert len(digests) == 2


def test_only_a_new_question_about_this_wheel_reads_it_again(wheel, scans):
    def ask(**question):
        return scan_wheel(wheel, **question).features, len(scans)

    elsewhere = {"gamma": [Rule("libother*", text=("USE_alpha",))]}
    assert ask(evidence=ALPHA) == (("alpha",), 1)
    assert ask(evidence=ALPHA | elsewhere) == (("alpha",), 1)
    assert ask() == ((), 1)
    assert ask(evidence=ALPHA | BETA) == (("alpha", "beta"), 2)
    assert ask(evidence=BETA) == (("beta",), 2)
    assert ask(evidence={"beta": [Rule("libk*", text=("absent",))]}) == ((), 3)
    assert ask(parts=[Part("extra", "more", ("libother.so",), kernels=(".kd",))]) == ((), 3)
    assert ask(parts=[Part("extra", "more", ("libk.so",), kernels=(".kd",))]) == ((), 4)


def test_commands_share_scans(tmp_path, scans):
    library = compile_library(tmp_path / "libplain.so", "int f(void) { return 1; }")
    folder = make_wheel(tmp_path / "set", "app", {"app/libplain.so": library}).parent
    assert api.check([folder]).ok
    assert api.diff([folder, folder]).ok
    assert api.publish([folder], index=tmp_path / "index").ok
    assert len(scans) == 1


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "pipe", "folder", "not a report"])
def test_a_damaged_entry_only_costs_time(wheel, scans, scan_cache, damage):
    first = scan_wheel(wheel)
    (entry,) = scan_cache.iterdir()
    data = entry.read_bytes()
    entry.unlink()
    {
        "flipped": lambda: entry.write_bytes(data.replace(b"gfx942", b"gfx943")),
        "cut": lambda: entry.write_bytes(data[:-9]),
        "empty": entry.touch,
        "pipe": lambda: os.mkfifo(entry),
        "folder": entry.mkdir,
        "not a report": lambda: ScanCache(scan_cache, 1 << 20).write(entry.stem, b"\x92\x01\x02"),
    }[damage]()

    assert plain(scan_wheel(wheel)) == plain(first)
    assert len(scans) == 2


def test_stored_bytes_can_name_no_other_class(tmp_path):
    with pytest.raises(ValueError, match="not a stored report"):
        stored.from_bytes(msgpack.packb([msgpack.ExtType(127, b"os.system"), "true"]), tmp_path)


def test_an_unwritable_cache_only_costs_time(wheel):
    env = {"PRODWHEELS_SCAN_CACHE": wheel / "below a file"}
    assert not prodwheels("inspect", wheel, env=env).stderr


def test_the_cache_is_in_the_users_cache_folder_unless_it_is_off(tmp_path, wheel, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PRODWHEELS_SCAN_CACHE", "off")
    before = set(tmp_path.iterdir())
    scan_wheel(wheel)
    assert set(tmp_path.iterdir()) == before

    monkeypatch.delenv("PRODWHEELS_SCAN_CACHE")
    scan_wheel(wheel)
    assert len(list(tmp_path.glob("home/prodwheels/scans/*.scan"))) == 1

    monkeypatch.setenv("PRODWHEELS_SCAN_CACHE_SIZE", "plenty")
    with pytest.raises(InputError, match="PRODWHEELS_SCAN_CACHE_SIZE: 'plenty' is not a size"):
        scan_wheel(wheel)


def test_the_least_recently_used_go_first_and_other_files_stay(
    tmp_path, scans, scan_cache, monkeypatch
):
    monkeypatch.setenv("PRODWHEELS_SCAN_CACHE_SIZE", "9kB")  # Two small entries.
    scan_cache.mkdir(parents=True)
    (scan_cache / "notes.txt").write_bytes(bytes(20_000))
    a, b, c = (make_wheel(tmp_path, name, {f"{name}.txt": ""}) for name in "abc")
    for wheel in (a, b, a, c, a, b):
        scan_wheel(wheel)
        for entry in scan_cache.glob("*.scan"):  # An hour passes.
            os.utime(entry, (0, entry.stat().st_mtime - 3600))

    assert scans == [a, b, c, b]
    assert len(list(scan_cache.glob("*.scan"))) == 2
    assert (scan_cache / "notes.txt").exists()


def test_threads_and_processes_may_share_a_crowded_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PRODWHEELS_SCAN_CACHE_SIZE", "9kB")
    wheels = [make_wheel(tmp_path / "set", name, {f"{name}.txt": ""}) for name in "abcde"]
    with ThreadPoolExecutor(6) as pool:
        others = [pool.submit(prodwheels, "check", tmp_path / "set") for _ in range(2)]
        while not all(other.done() for other in others):
            assert "".join(found.name for found in pool.map(scan_wheel, wheels * 2)) == "abcde" * 2
    assert all("5 wheels" in other.result().stdout for other in others)
