"""Findings about archives, tags, metadata and sets of variants."""

import io
import re
import struct
import zipfile
from functools import partial

import pytest

from prodwheels.binary import read_elf
from prodwheels.check import CODES
from prodwheels.repair import repair_wheel
from support.gpu_code import cuda_fatbin, cuda_library, hip_bundle, hip_library
from support.native import compile_library, make_wheel
from support.repairing import adder, extension
from support.tools import REPO, prodwheels, prodwheels_json

UNRESOLVED = "error unresolved-requirement"
NEEDS_2_25 = "long getrandom(void *, long, int); long f(void) { return getrandom(0, 0, 0); }"


def test_a_library_with_a_stale_hash_is_damaged_but_not_missing(tmp_path, wheel, check, tracer):
    module = extension(tmp_path, "_C", tracer, ["-Wl,-rpath,$ORIGIN"])
    path = wheel("app", [module, tracer], init="from . import _C")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[f"app/{tracer.name}"] += b"patched after packing"
    members["app/__init__.py"] = members["app/__init__.py"].swapcase()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    findings = check([path], "error damaged-archive").findings
    assert {finding.file for finding in findings} == {f"app/{tracer.name}", "app/__init__.py"}
    assert len(findings) == 2
    (cause,) = {finding.cause for finding in findings}
    assert "RECORD" in cause


def test_path_collision(wheel, check):
    check = partial(check, strict=True)

    def two(path, content):
        return [wheel(name, {path: content}) for name in ("one", "two")]

    assert check(two("ns/data.txt", "x"), "error path-collision").findings[0].file == "ns/data.txt"
    check(two("ns/__init__.py", "x = 1"), "error path-collision")
    check(two("ns/__init__.py", ""))
    moved = wheel("two", {"two-1.0.data/platlib/ns/data.txt": "x"})
    check([wheel("one", {"ns/data.txt": "x"}), moved], "error path-collision")


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("app-sdk==1.0", []),
        ("App_SDK[Libs]>=0.9", []),
        ("app-sdk==2.0", [UNRESOLVED]),
        ("app-sdk[device]", [UNRESOLVED]),
        ("app-sdk==2.0; extra == 'gpu'", [UNRESOLVED]),
        ("app-sdk==2.0; sys_platform == 'win32'", []),
        ("app-device-gfx942==1.0; extra == 'gpu'", [UNRESOLVED]),
        ("triton==3.0+rocm7", [UNRESOLVED]),
        ("numpy==2.1", []),
        ("not a requirement", [UNRESOLVED]),
        pytest.param("app-sdk==" + "1" * 5000, [UNRESOLVED], id="absurd"),
    ],
)
def test_unresolved_requirement(wheel, check, requirement, expected):
    app = wheel("app", requires=[requirement], extras=["gpu"])
    check([app, wheel("app-sdk", extras=["libs"])], *expected, strict=True)


def test_kernels_in_the_set_must_also_get_installed(tmp_path, wheel, check):
    library = hip_library(tmp_path / "librocblas.so.4", hip_bundle("gfx90a"))
    device = wheel("device", {"blas/rocblas/TensileLibrary_lazy_gfx90a.dat": ""})

    def blas(*requires):
        return wheel("blas", [library], requires=requires, extras=["device-gfx90a"])

    assert "leaves out" in check([blas(), device], UNRESOLVED).findings[0].message
    good = blas("device; extra == 'device-gfx90a'")
    check([good, device])
    module = compile_library(tmp_path / "_C.abi3.so")
    check([wheel("app", [module], requires=["blas"]), good, device], UNRESOLVED, targets="gfx90a")
    check(
        [wheel("app", [module], requires=["blas[device-gfx90a]"]), good, device], targets="gfx90a"
    )


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("manylinux_2_25_x86_64", None),
        ("linux_x86_64", None),
        ("manylinux_2_24_x86_64", "getrandom@GLIBC_2.25"),
        ("manylinux2014_x86_64.manylinux_2_28_x86_64", "getrandom@GLIBC_2.25"),
        ("manylinux_2_28_aarch64", "built for x86_64"),
        ("any", "built for x86_64"),
    ],
)
def test_platform_tag(tmp_path, wheel, check, platform, expected):
    library = compile_library(tmp_path / "libx.so", NEEDS_2_25)
    wheels = [wheel("app", [library], tag=f"py3-none-{platform}")]
    for finding in check(wheels, *(["error platform-tag"] if expected else [])).findings:
        assert finding.file == "app/libx.so"
        assert expected in finding.message


def test_platform_tag_knows_glibcxx(tmp_path, wheel, check):
    symbol = "_ZSt28__throw_bad_array_new_lengthv"
    source = f"void {symbol}(void); void f(void) {{ {symbol}(); }}"
    library = compile_library(tmp_path / "libx.so", source, needs=["-lstdc++"])
    old, new = (wheel("app", [library], tag=f"py3-none-manylinux_2_{n}_x86_64") for n in (31, 34))
    assert "GLIBCXX_3.4.29" in check([old], "error platform-tag").findings[0].message
    check([new])


@pytest.mark.parametrize(("minor", "severity"), [(28, "warning"), (17, "error")])
def test_a_suppliers_false_tag_hurts_only_where_it_gets_installed(
    tmp_path, wheel, check, minor, severity
):
    library = compile_library(tmp_path / "libx.so", NEEDS_2_25)
    sdk = wheel("sdk", [library], tag="py3-none-manylinux2014_x86_64")
    app = wheel("app", requires=["sdk"], tag=f"py3-none-manylinux_2_{minor}_x86_64")
    check([app, sdk], f"{severity} platform-tag")


@pytest.mark.parametrize(("level", "expected"), [(None, []), ("v3", ["warning platform-tag"])])
def test_platform_tag_knows_cpu_levels(tmp_path, wheel, check, level, expected):
    library = compile_library(
        tmp_path / "libx.so", flags=[f"-Wl,-z,x86-64-{level}"] if level else []
    )
    check([wheel("app", [library], tag="py3-none-manylinux_2_28_x86_64")], *expected)


def test_platform_tag_knows_what_only_some_zlibs_export(tmp_path, wheel, check):
    zlib = compile_library(tmp_path / "libz.so.1", "void uncompress2(void) {}")
    source = "void uncompress2(void); void f(void) { uncompress2(); }"
    library = compile_library(tmp_path / "libx.so", source, needs=[zlib])
    old, new = (wheel("app", [library], tag=f"py3-none-manylinux_2_{n}_x86_64") for n in (28, 39))
    assert "uncompress2" in check([old], "warning platform-tag").findings[0].message
    check([new])


def test_a_symbol_with_a_version_is_judged_by_it(tmp_path, wheel, check):
    source = "int __cxa_thread_atexit_impl(); int f(void) { return __cxa_thread_atexit_impl(); }"
    library = compile_library(tmp_path / "libx.so", source)
    check([wheel("app", [library], tag="py3-none-manylinux_2_18_x86_64")])


def test_exec_stack(tmp_path, wheel, check):
    library = compile_library(tmp_path / "libx.so", flags=["-Wl,-z,execstack"])
    assert "noexecstack" in check([wheel("app", [library])], "error exec-stack").findings[0].fix
    check([wheel("app", [compile_library(library, flags=["-Wl,-z,noexecstack"])])])


def test_damaged_elf(tmp_path, wheel, check):
    data = compile_library(tmp_path / "libx.so").read_bytes()
    misaligned = data[:128] + struct.pack("<Q", 0x1001) + data[136:]
    for damaged in (misaligned, data[:3000], data[:20]):
        check([wheel("app", {"app/libx.so": damaged})], "error damaged-elf")
    check([wheel("app", {"app/libx.so": data + b"a signature"})])


@pytest.mark.parametrize(("gap", "expected"), [(0, []), (4096, ["error damaged-elf"])])
def test_a_table_may_run_on_into_an_adjoining_segment(tmp_path, wheel, check, gap, expected):
    """patchelf leaves such files, and they load."""
    source = "".join(f"int v{number};" for number in range(300))
    data = bytearray(compile_library(tmp_path / "libx.so", source).read_bytes())
    elf, row = read_elf(io.BytesIO(data)), struct.Struct("<IIQQQQQQ")
    first, table = elf.segments[0], elf.section(".dynsym")
    cut, end = table.offset + 24 * 100, first.file_size
    # The first segment becomes two, in the room of a note's entry.
    spare = next(n for n, segment in enumerate(elf.segments) if segment.type == 4)
    halves = row.pack(1, 4, 0, 0, 0, cut, cut, 4096)
    halves += row.pack(1, 4, cut + gap, cut, cut, end - cut, end - cut, 4096)
    data[64 : 64 + (spare + 1) * row.size] = halves + data[64 + row.size : 64 + spare * row.size]
    check([wheel("app", {"app/libx.so": bytes(data)})], *expected)


def test_a_library_that_is_no_elf_file(wheel, check):
    check([wheel("app", {"app/_C.abi3.so": "<html>404</html>"})], "error damaged-elf")
    check([wheel("app", {"app/libx.so.1": b""})], "error damaged-elf")
    check([wheel("app", {"app/libx.so": "INPUT(libx.so.1)"})])


@pytest.mark.parametrize("damage", ["empty", "html", "cut", "flipped", "unlisted", "escaping"])
def test_damaged_archive(wheel, check, damage):
    path, sound = wheel("app", {"app/data.bin": bytes(range(256)) * 9}), wheel("other")
    check([path, sound])
    data = path.read_bytes()
    inside = data.index(b"app/data.bin") + 40
    if damage in ("unlisted", "escaping"):
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("app/extra.py" if damage == "unlisted" else "../extra.py", "")
    else:
        flipped = data[:inside] + bytes([data[inside] ^ 1]) + data[inside + 1 :]
        path.write_bytes({"empty": b"", "html": b"<html>", "cut": data[:-99]}.get(damage, flipped))
    report = check([path, sound], "error damaged-archive")
    assert {finding.wheel for finding in report.findings} == {path.name}


def test_size_budget(wheel, check):
    wheels = [wheel("app", {"app/tests/big.bin": bytes(5000), "app/small.bin": bytes(10)})]
    size = wheels[0].stat().st_size
    check(wheels, budgets={"app": size, "app/tests/*": 5000})
    assert "big.bin" in check(wheels, "error size-budget", budgets={"*": size - 1}).findings[0].file
    check(wheels, "error size-budget", budgets={"app/tests/*": 4999})
    check(wheels, "warning size-budget", budgets={"app/test/*": 0})


def test_variants_are_judged_each_with_its_own_providers(tmp_path, wheel, check):
    hip = hip_library(
        tmp_path / "libhip.so.6", hip_bundle("gfx90a"), source="int hip(void){return 1;}"
    )
    cuda = cuda_library(
        tmp_path / "libcu.so.13", cuda_fatbin("sm_90"), source="int cu(void){return 1;}"
    )
    cpu = adder(tmp_path / "libcpu.so", 1)

    def variant(local, library, provider):
        module = extension(tmp_path / local, "_C", library, [f"-Wl,-rpath,$ORIGIN/../{provider}"])
        return wheel("app", [module], version=f"1.0+{local}", requires=[provider])

    providers = [wheel("amd", [hip]), wheel("nv", [cuda]), wheel("plain", [cpu])]
    variants = [variant("rocm6.4", hip, "amd"), variant("cu130", cuda, "nv")]
    check([*variants, variant("cpu", cpu, "plain"), *providers], targets="gfx90a,sm_90,cpu")
    (finding,) = check(
        [*variants, variant("cpu", hip, "plain"), *providers], "error missing-library"
    ).findings
    assert "+cpu" in finding.wheel


def test_versions_and_pythons_of_one_distribution_are_alternatives(wheel, check):
    check(
        [wheel("app", version=v, requires=[f"sdk=={v}"], init="x = 1") for v in ("1", "2")]
        + [wheel("sdk", version=v, init="x = 1") for v in ("1", "2")]
    )
    check([wheel("app", init="x = 1", tag=f"cp3{n}-cp3{n}-linux_x86_64") for n in (11, 12)])


def test_command(tmp_path, wheel):
    library = hip_library(tmp_path / "libk.so", hip_bundle("gfx90a"))
    folder = wheel("app", {"app/[red]é k.so": library}).parent
    assert prodwheels_json("check", folder, "--targets", "GFX90A", "--budget", "1.5MiB")["ok"]

    result = prodwheels("check", folder, "--targets", "gfx90a;gfx942", status=1).stdout
    assert ["app/[red]é", "k.so", "yes", "NO"] in [line.split() for line in result.splitlines()]
    assert result.endswith("1 wheel, 1 error, 0 warnings\n")

    (finding,) = prodwheels_json("check", folder, "--budget", "app=1kB", status=1)["findings"]
    assert finding.keys() == {"code", "severity", "wheel", "file", "message", "fix", "cause"}
    assert "not a size" in prodwheels("check", folder, "--budget", "big", status=2).stderr


def test_the_manual_has_a_row_for_each_finding():
    rows = re.findall(r"^\| `([a-z-]+)` \|", (REPO / "docs/check.md").read_text(), re.MULTILINE)
    assert [row for row in rows if row in CODES] == list(CODES)


def test_data_descriptors_are_a_warning_that_repair_mends(tmp_path, wheel, check):
    class Pipe(io.BytesIO):
        def seek(self, *arguments):
            raise OSError

    path, streamed = wheel("app"), Pipe()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(streamed, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    path.write_bytes(streamed.getvalue())
    assert "PyPI" in check([path], "warning damaged-archive").findings[0].message
    check([repair_wheel(path, [], tmp_path / "out").wheel])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[console_scripts]\nRun = app:f [fast]\nrun = app:f\n[plugins]\nc++ = app\n", []),
        ("[console_scripts]\nrun = app\n", ["error damaged-archive"]),
        ("[console_scripts]\nrun = app:\n", ["error damaged-archive"]),
        (b"[plugins]\n# caf\xe9\n", ["error damaged-archive"]),
        ("[console_scripts]\nrun = app:f()\n", ["warning damaged-archive"]),
        ("[console_scripts]\nrun = my-app:f\n", ["warning damaged-archive"]),
        ("[console_scripts]\npypy3 = app:f\n", ["warning damaged-archive"]),
        ("[console_scripts]\nclang++ = app:f\n", ["warning damaged-archive"]),
        ("[gui_scripts]\npython3.11 = app:f\n", ["warning damaged-archive"]),
        ("[console_scripts]\nrun = app:f\nrun = app:g\n", ["warning damaged-archive"]),
    ],
)
def test_entry_points_that_an_installer_refuses(tmp_path, check, text, expected):
    path = make_wheel(
        tmp_path, "app", {"app-1.0.dist-info/entry_points.txt": text}, tag="py3-none-any"
    )
    check([path], *expected)
