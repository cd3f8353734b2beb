"""Bad wheels through every command that reads one, under a cap on memory and CPU time."""

import json
import os
import stat
import struct
import sys
import zipfile
from types import SimpleNamespace

import pytest

from fuzz.targets import plain_fatbin
from prodwheels.binary import read_elf
from support import gpu_code
from support.native import compile_library, make_wheel
from support.tools import REPO, prodwheels, run

MIB, GIB = 1 << 20, 1 << 30
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from prodwheels.cli import main
results = []
for command in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.redirect_stderr(text):
        status = main(command)
    results.append((status, text.getvalue()))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([results, int(peak.split()[1])]))
"""
OPENS = 'void *dlopen(const char *, int); void *f(void) { return dlopen("liba.so", 2); }'
BOMB = "than a real file of its size"


def capped(*commands):
    """Each command's status and output."""
    words = json.dumps([list(map(str, command)) for command in commands])
    done = run(sys.executable, "-c", CAPPED, words, env={"PYTHONPATH": REPO / "src"})
    results, peak_kilobytes = json.loads(done.stdout)
    assert peak_kilobytes < 400_000
    return results


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = compile_library(tmp_path_factory.mktemp("bad") / "libx.so", OPENS)
    with path.open("rb") as file:
        return SimpleNamespace(data=path.read_bytes(), elf=read_elf(file))


def holding(folder, *contents, name="app/libx{}.so"):
    return make_wheel(folder, "app", {name.format(n): data for n, data in enumerate(contents)})


def spoilt(folder, change):
    path = holding(folder, "text")
    path.write_bytes(change(path.read_bytes()))
    return path


def with_member(folder, name, data="x", **fields):
    path, info = make_wheel(folder, "app", {}), zipfile.ZipInfo(name)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(info, data)
        for field, value in fields.items():  # For the directory alone.
            setattr(info, field, value)
    return path


def with_metadata(folder, name, data):
    with zipfile.ZipFile(path := make_wheel(folder, "app", {})) as archive:
        files = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for member, content in {**files, f"app-1.0.dist-info/{name}": data}.items():
            archive.writestr(member, content)
    return path


def patched(data, offset, layout, *values):
    copy = bytearray(data)
    struct.pack_into(layout, copy, offset, *values)
    return bytes(copy)


def resized(library, section, size):
    table = struct.unpack_from("<Q", library.data, 40)[0]
    index = library.elf.sections.index(library.elf.section(section))
    return patched(library.data, table + 64 * index + 32, "<Q", size)


def with_sections(library, count):
    """The section table is last, and the first entry holds a count that is too large."""
    table = struct.unpack_from("<Q", library.data, 40)[0]
    data = patched(patched(library.data, 60, "<H", 0), table + 32, "<Q", count)
    return data + bytes(64 * min(count, 1 << 17))


def embedded(folder, section, blob):
    return holding(folder, gpu_code.embedding(folder / "libk.so", section, [blob]))


def bundle():
    return gpu_code.relabelled_bundle("gfx90a", code=b"\x7fELF")


# How to make it, words that name the cause, and the status of inspect, check, diff and repair.
REFUSED, MEMBER, BINARY, GPU_CODE = (2, 1, 2, 2), (1, 1, 2, 2), (1, 1, 0, 2), (1, 1, 0, 0)
CASES = {
    "empty": (lambda at, _: spoilt(at, lambda data: b""), "is empty", REFUSED),
    "cut short": (lambda at, _: spoilt(at, lambda data: data[:-99]), "cut short", REFUSED),
    "web page": (lambda at, _: spoilt(at, lambda data: b"<html>404"), "web page", REFUSED),
    "escaping name": (lambda at, x: with_member(at, "../../libx.so", x.data), "escapes", MEMBER),
    "absolute name": (lambda at, x: with_member(at, f"{at}/libx.so", x.data), "escapes", MEMBER),
    "deep name": (lambda at, _: with_member(at, "a/" * 1000 + "b"), "folders deep", MEMBER),
    "long name": (lambda at, _: with_member(at, "a/" * 32000 + "b"), "too long", MEMBER),
    "link": (
        lambda at, _: with_member(at, "app/l", "..", external_attr=stat.S_IFLNK << 16),
        "symbolic link",
        MEMBER,
    ),
    "member too large": (lambda at, _: with_member(at, "a", file_size=17 * GIB), "is 16", MEMBER),
    "wheel too large": (lambda at, _: with_member(at, "a", file_size=65 * GIB), "is 64", REFUSED),
    "false size": (lambda at, _: with_member(at, "a", bytes(MIB), file_size=9), "declared", MEMBER),
    "METADATA bomb": (
        lambda at, _: with_metadata(at, "METADATA", b"a: b\n" * (3 * MIB)),
        "2 MiB at most",
        REFUSED,
    ),
    "RECORD bomb": (
        lambda at, _: with_metadata(at, "RECORD", b"a,,\n" * (4 * MIB)),
        "far more lines",
        BINARY,
    ),
    "library cut short": (lambda at, x: holding(at, x.data[:3000]), "cut short", BINARY),
    "header cut short": (lambda at, x: holding(at, x.data[:30]), "cut short", BINARY),
    "segment count": (
        lambda at, x: holding(at, patched(x.data, 56, "<H", 65535) + bytes(4 * MIB)),
        "65535 segments",
        BINARY,
    ),
    "section count": (lambda at, x: holding(at, with_sections(x, 1 << 60)), "sections", BINARY),
    "symbol count": (lambda at, x: holding(at, resized(x, ".dynsym", 1 << 60)), ".dynsym", BINARY),
    "section size": (lambda at, x: holding(at, resized(x, ".rodata", 1 << 62)), ".rodata", BINARY),
    "many large tables": (
        lambda at, x: holding(at, *[with_sections(x, 65000)] * 6),
        BOMB,
        REFUSED,
    ),
    "bundle count": (
        lambda at, _: embedded(at, ".hip_fatbin", patched(bundle(), 24, "<Q", 1 << 60)),
        "entries",
        GPU_CODE,
    ),
    "fat binary size": (
        lambda at, _: embedded(at, ".nv_fatbin", patched(plain_fatbin(80), 8, "<Q", 1 << 60)),
        "cut short",
        GPU_CODE,
    ),
    "many fat binaries": (
        lambda at, _: embedded(at, ".nv_fatbin", plain_fatbin() * MIB),
        BOMB,
        (2, 1, 2, 0),
    ),
    "kpack bomb": (
        lambda at, _: holding(
            at, gpu_code.kpack({})[:64] + b"\xdd\0\xf0\0\0" + b"\x80" * (15 * MIB), name="a.kpack"
        ),
        BOMB,
        (2, 1, 2, 0),
    ),
    "source bomb": (
        lambda at, _: holding(at, *[b"#" * MIB] * 20, name="app{}/__init__.py"),
        BOMB,
        (2, 1, 2, 0),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_cause_is_named_and_nothing_is_written(tmp_path, library, case):
    make, cause, statuses = CASES[case]
    wheel, out = make(tmp_path / "in", library), tmp_path / "out"
    before = set(tmp_path.rglob("*"))
    results = capped(
        ["inspect", wheel],
        ["check", wheel],
        ["diff", wheel, wheel],
        ["repair", wheel, "--output-dir", out],
    )
    assert tuple(status for status, _ in results) == statuses, results
    assert all(cause in text for status, text in results if status), results
    assert statuses[-1] == 0 or set(tmp_path.rglob("*")) - {out} == before


@pytest.mark.parametrize(("statements", "is_read"), [(99_000, True), (500_000, False)])
def test_source_is_parsed_only_while_its_tree_fits_in_memory(tmp_path, statements, is_read):
    wheel = make_wheel(tmp_path, "app", {"app/__init__.py": b"CDLL;" + b"a;" * statements})
    ((status, text),) = capped(["check", wheel])
    assert (status, "unchecked" not in text) == (0, is_read)


@pytest.mark.parametrize("folder", ["../", "a/" * 32000], ids=["escaping", "long"])
def test_a_provider_supplies_nothing_under_an_unsafe_name(tmp_path, folder):
    needed = compile_library(tmp_path / "libn.so")
    provider = with_member(tmp_path / "bad", f"{folder}libn.so", needed.read_bytes())
    user = compile_library(tmp_path / "libx.so", flags=["-Wl,--no-as-needed", needed])
    wheel = make_wheel(tmp_path, "user", {"user/libx.so": user})
    ((status, text),) = capped(["repair", wheel, "--with", provider, "--output-dir", tmp_path])
    assert (status, "nothing supplies" in text) == (1, True)


def test_names_in_a_binary_do_not_steer_the_terminal(tmp_path):
    needed = compile_library(tmp_path / "libn.so", soname="lib\x1b[2J.so")
    wheel = holding(tmp_path, compile_library(tmp_path / "libx.so", needs=[needed]))
    commands = (["inspect", wheel], ["check", wheel], ["repair", wheel, "--output-dir", tmp_path])
    for _, text in capped(*commands):
        assert "\x1b" not in text
        assert "lib\\x1b[2J.so" in text


def doubling_links(folder):
    for level in range(40):
        (folder / f"d{level}").mkdir()
        for name in "ab" if level else "":
            (folder / f"d{level}" / name).symlink_to(f"../d{level - 1}")


def sparse(folder, count, size):
    for number in range(count):
        (folder / f"f{number}").touch()
        os.truncate(folder / f"f{number}", size)


def piped_metadata(folder):
    (folder / "app-1.0.dist-info/METADATA").unlink()
    os.mkfifo(folder / "app-1.0.dist-info/METADATA")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (doubling_links, "too many folders"),
        (lambda at: (at / ("a/" * 70)).mkdir(parents=True), "64 deep"),
        (lambda at: sparse(at, 1, 17 * GIB), "limit is 16"),
        (lambda at: sparse(at, 5, 15 * GIB), "limit of 64 GiB"),
        (piped_metadata, "not a regular file"),
        (lambda at: (at / "app-1.0.dist-info/METADATA").write_text("<html>"), "wheel's name"),
        (lambda at: (at / "app-1.0.dist-info/WHEEL").write_text(""), "has no Tag"),
        (lambda at: (at / "app-1.0.dist-info/WHEEL").write_text("Tag: a-b-c"), "Wheel-Version"),
    ],
)
def test_pack_refuses_before_it_compresses(tmp_path, spoil, cause):
    with zipfile.ZipFile(make_wheel(tmp_path, "app", {})) as archive:
        archive.extractall(tmp_path / "unpacked")
    spoil(tmp_path / "unpacked")
    ((status, text),) = capped(["pack", tmp_path / "unpacked", "--output-dir", tmp_path / "out"])
    assert (status, cause in text) == (2, True), text
    assert not (tmp_path / "out").exists()


def test_no_command_runs_code_from_a_wheel(tmp_path):
    mark = tmp_path / "ran"
    python = f"open({str(mark)!r}, 'w').close()\n"
    c = f"""int creat(const char *, int);
        __attribute__((constructor)) void run(void) {{ creat("{mark}", 0600); }}
        int PyInit__C(void) {{ return 0; }}"""
    provided = compile_library(tmp_path / "libv.so.1", c)
    module = compile_library(tmp_path / "_C.so", c, needs=[provided], flags=["-Wl,-rpath,/build"])
    files = {
        "app/__init__.py": f"{python}import ctypes; ctypes.CDLL('libv.so.1')",
        "app/_rocm_init.py": f"{python}rocm_sdk.preload_libraries(open('ran', 'w'))",
        "app/_C.so": module,
        "app/libz.so.1": compile_library(tmp_path / "libz.so.1", c),
        "app.pth": f"import os; {python}",
        **dict.fromkeys(("sitecustomize.py", "json.py", "rocm_sdk/_registry.py"), python),
    }
    wheel = make_wheel(tmp_path / "set", "app", files)
    vendor_files = {"v/__init__.py": python, "v/_dist_info.py": python, "v/libv.so.1": provided}
    vendor = make_wheel(tmp_path / "set", "vendor", vendor_files)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(inside := tmp_path / "unpacked")

    out = tmp_path / "out"
    for command in (
        ["inspect", wheel],
        ["inspect", module],
        ["check", wheel, vendor],
        ["repair", wheel, "--with", vendor, "--output-dir", out],
        ["check", out, vendor],
        ["diff", wheel, out],
        ["pack", ".", "--output-dir", out],
    ):
        result = prodwheels(*command, cwd=inside, status=None)
        assert result.returncode in (0, 1)
        assert "error:" not in result.stderr
    assert not mark.exists()
    assert not (inside / "ran").exists()
    run(sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(provided)!r})")
    assert mark.exists()
