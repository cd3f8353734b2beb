import io
import struct

import pytest
from elftools.elf.elffile import ELFFile

from prodwheels.binary import FormatError, read_elf, read_symbols
from support.native import compile_library
from support.tools import need, run

SOURCE = """
int puts(const char *); int base(void); __attribute__((weak)) int maybe(void);
int counter = 1; const int limit = 2;
__attribute__((visibility("hidden"))) int secret(void) { return 3; }
int work(void) { return puts("") + base() + (maybe ? maybe() : secret()); }
"""


@pytest.fixture(scope="module", params=["gnu", "sysv"])
def library(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elf")
    (folder / "base.map").write_text("BASE_1 { global: *; };")
    (folder / "work.map").write_text("WORK_2 { global: *; };")
    base = compile_library(
        folder / "libbase.so.1",
        "int base(void) { return 1; }",
        flags=[f"-Wl,--version-script={folder}/base.map"],
    )
    flags = [
        f"-Wl,--version-script={folder}/work.map,--hash-style={request.param}",
        "-Wl,--enable-new-dtags,-rpath,$ORIGIN/a:/b",
    ]
    return compile_library(folder / "libwork.so.2", SOURCE, needs=[base], flags=flags).read_bytes()


def read(data):
    file = io.BytesIO(data)
    elf = read_elf(file)
    return elf, read_symbols(file, elf)


def patched(data, offset, layout, value):
    copy = bytearray(data)
    struct.pack_into(layout, copy, offset, value)
    return bytes(copy)


def test_reads_what_the_loader_reads(library):
    elf, _ = read(library)
    assert (elf.soname, elf.kind, elf.problems) == ("libwork.so.2", "shared", ())
    assert elf.needed == ("libbase.so.1", "libc.so.6")
    assert (elf.runpath, elf.rpath) == (("$ORIGIN/a", "/b"), ())
    assert elf.version_needs["libbase.so.1"] == ("BASE_1",)
    assert elf.version_definitions == ("WORK_2",)
    assert not elf.executable_stack


def test_layout_agrees_with_pyelftools(library):
    elf, peer = read(library)[0], ELFFile(io.BytesIO(library))
    assert [(s.name, s.offset, s.size) for s in elf.sections] == [
        (s.name, s["sh_offset"], s["sh_size"]) for s in peer.iter_sections()
    ]
    assert [(s.offset, s.address, s.memory_size, s.flags) for s in elf.segments] == [
        (s["p_offset"], s["p_vaddr"], s["p_memsz"], s["p_flags"]) for s in peer.iter_segments()
    ]


@pytest.mark.parametrize("keep_sections", [True, False])
def test_symbols_need_no_section_headers(library, keep_sections):
    elf, symbols = read(library if keep_sections else patched(library, 40, "<Q", 0))
    exported = {symbol.name: symbol for symbol in symbols.exported()}
    undefined = {symbol.name: symbol for symbol in symbols.undefined()}
    assert bool(elf.sections) == keep_sections
    assert exported.keys() == {"counter", "limit", "work"}
    assert (exported["work"].version, exported["work"].is_data) == ("WORK_2", False)
    assert elf.is_writable(exported["counter"].address)
    assert not elf.is_writable(exported["limit"].address)
    assert (undefined["base"].version, undefined["base"].library) == ("BASE_1", "libbase.so.1")
    assert undefined["maybe"].binding == "weak"


def test_32_bit_library(tmp_path):
    source = "int other; int get(void) { return other; }"
    path = compile_library(tmp_path / "libold.so.1", source, flags=["-m32", "-nostdlib"])
    elf, symbols = read(path.read_bytes())
    assert (elf.machine, elf.soname, elf.problems) == ("i686", "libold.so.1", ())
    assert {s.name: s.is_data for s in symbols.exported()} == {"other": True, "get": False}


def test_a_library_for_another_system_is_for_another_machine(library):
    gnu, freebsd = (read(patched(library, 7, "B", os_abi))[0] for os_abi in (3, 9))
    assert (gnu.machine, freebsd.machine) == ("x86_64", "x86_64-osabi9")


def test_programs_and_debug_files_are_no_libraries(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    run(need("gcc"), "-g", "-pie", "-fPIE", "main.c", "-o", "main", cwd=tmp_path)
    run(need("objcopy"), "--only-keep-debug", "main", "main.debug", cwd=tmp_path)
    program, debug = (
        read_elf(io.BytesIO((tmp_path / n).read_bytes())) for n in ("main", "main.debug")
    )
    assert (program.kind, program.loadable) == ("executable", True)
    assert "ld-linux" in program.interpreter
    assert (debug.loadable, debug.problems) == (False, ())


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda data: data[:5000], "past the end of the file"),
        (lambda data: patched(data, 12, "B", 1), "padding that is not zero"),
        (lambda data: patched(data, 56, "<H", 0xFFFF), "program header table is cut short"),
        (lambda data: patched(data, 60, "<H", 0xFF00), "section header table is cut short"),
        (lambda data: patched(data, 64 + 56 + 8, "<Q", 0x1001), "not aligned"),
        (lambda data: patched(data, 64 + 40, "<Q", 1), "larger in the file"),
        (lambda data: patched(data, 64 + 40, "<Q", 1 << 20), "overlap"),
    ],
)
def test_damage_is_reported(library, damage, problem):
    assert problem in "; ".join(read_elf(io.BytesIO(damage(library))).problems)


@pytest.mark.parametrize("data", [b"", b"<html>404</html>", b"\x7fELF", b"\x7fELF\2\1" + bytes(20)])
def test_no_header_is_an_error(data):
    with pytest.raises(FormatError):
        read_elf(io.BytesIO(data))


@pytest.mark.parametrize("odd", ["", "int caf\u00e9;"])
def test_symbols_looked_up_by_name_are_those_of_a_full_walk(tmp_path, odd):
    source = "".join(f"int v{number};" for number in range(1200)) + odd
    source += "int long_tail, tail; int elsewhere(void); int f(void) { return elsewhere(); }"
    with compile_library(tmp_path / "libmany.so", source).open("rb") as file:
        symbols = read_symbols(file, read_elf(file))
    few = {"tail", "v1199", "elsewhere", "ail"}
    for names in (few, few | {f"v{number}" for number in range(0, 1200, 7)}):
        expected = [symbol for symbol in symbols.exported() if symbol.name in names]
        assert list(symbols.exported(names)) == expected
        assert symbols.defines(*names) == names - {"elsewhere", "ail"}
