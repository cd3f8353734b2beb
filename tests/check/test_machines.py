"""What binaries ask of the user's machine: its loader, libc, CPU, page size and driver."""

import struct
import subprocess
import sys

import pytest

from prodwheels.check import check_wheels
from support.native import compile_library
from support.tools import need, run

TAG = "py3-none-manylinux_2_28_x86_64"
MUSL = "py3-none-musllinux_1_2_x86_64"
INITIAL_EXEC = ["-ftls-model=initial-exec"]
NEEDS_2_25 = "long getrandom(void *, long, int); long f(void) { return getrandom(0, 0, 0); }"
DRIVER_INTERFACE = "".join(
    f"int {name}(void) {{ return 34; }}"
    for name in ("cuInit", "cuDriverGetVersion", "cuLaunchKernel", "cuGetExportTable")
)


@pytest.fixture
def importing(tmp_path, wheel):
    """Makes a wheel whose import loads the libraries, through an extension module."""

    def make(*libraries, others=(), flags=(), **options):
        flags = ["-Wl,-rpath,$ORIGIN", *flags]
        source, path = "void PyInit__C(void) {}", tmp_path / "_C.so"
        module = compile_library(path, source, soname="", needs=libraries, flags=flags)
        return [wheel("app", [module, *libraries, *others], init="from . import _C", **options)]

    return make


def with_tls(path, size, flags=INITIAL_EXEC, **options):
    name = path.name.partition(".")[0]
    source = f"__thread char {name}[{size}]; int use_{name}(void) {{ return ++{name}[1]; }}"
    return compile_library(path, source, flags=flags, **options)


def really_loads(*libraries):
    code = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"
    result = subprocess.run([sys.executable, "-S", "-c", code, *libraries], capture_output=True)
    assert result.returncode == 0 or b"static TLS" in result.stderr
    return result.returncode == 0


@pytest.mark.parametrize(
    ("sizes", "flags", "fits"),
    [
        ([4096], INITIAL_EXEC, False),
        ([1000, 900], INITIAL_EXEC, False),
        ([1000], INITIAL_EXEC, True),
        ([4096], [], True),
    ],
)
def test_static_tls_agrees_with_the_loader(tmp_path, importing, check, sizes, flags, fits):
    libraries = [with_tls(tmp_path / f"lib{size}.so", size, flags) for size in sizes]
    assert really_loads(*libraries) == fits
    for finding in check(importing(*libraries), *([] if fits else ["error static-tls"])).findings:
        assert finding.file == f"app/lib{sizes[0]}.so"
        assert "-ftls-model" in finding.fix


@pytest.mark.parametrize(("owned", "own", "fits"), [(4096, 8, False), (8, 4096, True)])
def test_static_tls_is_taken_by_a_variables_owner(tmp_path, importing, check, owned, own, fits):
    owner = with_tls(tmp_path / "libowner.so", owned, flags=[])
    source = f"""extern __thread char libowner[] __attribute__((tls_model("initial-exec")));
        __thread char own[{own}]; int f(void) {{ return libowner[0] + own[0]; }}"""
    flags = ["-Wl,-rpath,$ORIGIN"]
    user = compile_library(tmp_path / "libuser.so", source, needs=[owner], flags=flags)
    assert really_loads(user) == fits
    check(importing(user, others=[owner]), *([] if fits else ["error static-tls"]))


def test_an_allocator_for_ld_preload_only_warns(tmp_path, importing, check):
    wheels = importing(others=[with_tls(tmp_path / "liballoc.so", 4096)])
    check(wheels, "warning static-tls", strict=True)


def test_musl_has_no_static_tls_to_spare(tmp_path, importing, check):
    library = with_tls(tmp_path / "libx.so", 8, [*INITIAL_EXEC, "-nostdlib"])
    check(importing(library, flags=["-nostdlib"], tag=MUSL), "error static-tls")


@pytest.mark.parametrize(
    ("march", "guard", "expected"),
    [
        ("skylake-avx512", "1", ["warning platform-tag"]),
        ("skylake-avx512", "({ int w, x, y, z; __cpuid_count(7, 0, w, x, y, z); x; })", []),
        ("x86-64-v2", "1", []),
    ],
)
def test_instructions_that_the_note_tells_of(tmp_path, wheel, check, march, guard, expected):
    source = f"""#include <cpuid.h>
        float a[64];
        void f(void) {{ if ({guard}) for (int i = 0; i < 64; i++) a[i] *= a[i]; }}"""
    flags = ["-O3", f"-march={march}", "-mprefer-vector-width=512", "-Wa,-mx86-used-note=yes"]
    library = compile_library(tmp_path / "libx.so", source, flags=[*flags, "-nostdlib"])
    for finding in check([wheel("app", [library], tag=TAG)], *expected).findings:
        assert "x86-64-v4" in finding.message


@pytest.mark.parametrize(
    ("name", "march", "guard", "expected"),
    [
        ("_C", "haswell", "1", ["warning platform-tag"]),
        ("_C", "haswell", '__builtin_cpu_supports("avx2")', []),
        ("_C_avx2", "haswell", "1", []),
        ("_C", "x86-64", "1", []),
    ],
)
def test_avx_in_a_module_with_no_note(tmp_path, wheel, check, name, march, guard, expected):
    source = f"""float a[64];
        void PyInit_{name}(void) {{ if ({guard}) for (int i = 0; i < 64; i++) a[i] *= a[i]; }}"""
    flags = ["-O3", f"-march={march}", "-Wa,-mx86-used-note=no"]
    module = compile_library(tmp_path / f"{name}.so", source, flags=flags)
    check([wheel("app", [module], tag=TAG)], *expected)


@pytest.mark.parametrize(
    ("page", "expected"), [(4096, ["error platform-tag"]), (65536, [])], ids=["small", "large"]
)
def test_page_size_on_aarch64(tmp_path, wheel, check, page, expected):
    flags = ["-nostdlib", f"-Wl,-z,max-page-size={page}"]
    data = bytearray(compile_library(tmp_path / "libx.so", "int v = 1;", flags=flags).read_bytes())
    check([wheel("app", {"app/libx.so": bytes(data)}, tag=TAG)])
    struct.pack_into("<H", data, 18, 183)
    app = wheel("app", {"app/libx.so": bytes(data)}, tag=TAG.replace("x86_64", "aarch64"))
    for finding in check([app], *expected).findings:
        assert "max-page-size=65536" in finding.fix


def calling(path, function, *needs):
    """A library as an old system links it: with no version on what it was not given."""
    source = f"int {function}(); int f(void) {{ return {function}(); }}"
    return compile_library(path, source, needs=needs, flags=["-nostdlib", "-w"])


def test_a_function_that_the_tags_glibc_keeps_in_another_library(tmp_path, importing, check):
    library = calling(tmp_path / "libx.so", "shm_open")
    (finding,) = check(importing(library, tag=TAG), "error platform-tag").findings
    assert "shm_open" in finding.message
    assert "-lrt" in finding.fix
    check(importing(library, tag=TAG.replace("28", "34")))
    librt = compile_library(tmp_path / "system" / "librt.so.1", flags=["-nostdlib"])
    check(importing(calling(library, "shm_open", librt), tag=TAG))
    check(importing(calling(library, "clock_gettime"), tag=TAG))


def test_python_itself_links_libpthread(tmp_path, importing, check):
    wheels = importing(calling(tmp_path / "libx.so", "pthread_create"), tag=TAG)
    check(wheels)
    check(wheels, "warning platform-tag", strict=True)


def test_a_musllinux_tag(tmp_path, importing, check):
    def musl(library, tag=MUSL):
        return importing(library, flags=["-nostdlib"], tag=tag)

    for_glibc = compile_library(tmp_path / "libx.so", needs=["-lc"])
    findings = {finding.code: finding for finding in check_wheels(musl(for_glibc)).findings}
    assert "linked against glibc" in findings["platform-tag"].message
    assert findings["platform-tag"].severity == "error"
    recent = calling(tmp_path / "liby.so", "reallocarray")
    check(musl(recent))
    check(musl(recent, MUSL.replace("1_2", "1_1")), "error platform-tag")


def test_a_false_tag_is_an_error_where_an_import_meets_it(tmp_path, importing, check):
    old = "py3-none-manylinux2014_x86_64"
    library = compile_library(tmp_path / "libx.so", NEEDS_2_25)
    check(importing(library, tag=old), "error platform-tag")
    (tmp_path / "tool.c").write_text(NEEDS_2_25 + "int main(void) { return f(); }")
    run(need("gcc"), "-o", tmp_path / "tool", tmp_path / "tool.c")
    wheels = importing(others=[tmp_path / "tool"], tag=old)
    check(wheels, "warning platform-tag")
    check(wheels, "error platform-tag", strict=True)


def test_a_tag_that_is_false_only_for_bygone_systems(tmp_path, importing, check):
    source = "#include <time.h>\nint f(void) { return clock_gettime(0, 0); }"
    library = compile_library(tmp_path / "libx.so", source)
    wheels = importing(library, tag="py3-none-manylinux1_x86_64")
    check(wheels, "warning platform-tag")
    assert len(check(wheels, "error platform-tag", strict=True).findings) == 1


def test_a_pure_wheel_on_top_does_not_widen_the_systems(tmp_path, wheel, check):
    library = compile_library(tmp_path / "libx.so", NEEDS_2_25)
    wheels = [
        wheel("top", requires=["app"], tag="py3-none-any"),
        wheel("app", requires=["sdk"], tag=TAG),
        wheel("sdk", [library], tag="py3-none-manylinux2014_x86_64"),
    ]
    check(wheels, "warning platform-tag")


def test_an_executable_stack_is_an_error_where_an_import_meets_it(tmp_path, importing, check):
    library = compile_library(tmp_path / "libx.so", flags=["-Wl,-z,execstack"])
    check(importing(library), "error exec-stack")
    check(importing(others=[library]), "warning exec-stack")
    check(importing(others=[library]), "error exec-stack", strict=True)


@pytest.mark.parametrize(
    ("name", "source", "is_driver"),
    [
        ("libcuda.so.1", "", True),
        ("libcuda-0a1b2c3d.so.550.54.15", "", True),
        ("libnvidia-ml-0a1b2c3d.so.1", "", True),
        ("libgpu.so", DRIVER_INTERFACE, True),
        ("libgpu.so", DRIVER_INTERFACE + "void *dlopen(); void f(void) { dlopen(0, 1); }", False),
        ("libcudart-0a1b2c3d.so.13", "int cuInit(void) { return 0; }", False),
    ],
)
def test_a_bundled_driver(tmp_path, importing, check, name, source, is_driver):
    wheels = importing(compile_library(tmp_path / name, source))
    check(wheels, *(["error bundled-driver"] if is_driver else []))


def test_a_stub_that_is_there_for_the_linker(tmp_path, wheel, check):
    stub = compile_library(tmp_path / "libcuda.so", DRIVER_INTERFACE, soname="libcuda.so.1")
    check([wheel("sdk", {"sdk/lib/stubs/libcuda.so": stub})])
    check([wheel("sdk", {"sdk/lib/libcuda.so": stub})], "warning bundled-driver")
