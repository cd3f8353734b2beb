"""What loads, judged strictly. Where the verdict is on an import, a real import confirms it."""

from functools import partial

import pytest

from support.native import compile_library
from support.repairing import adder, extension
from support.tools import prodwheels, run

TO_SDK = "-Wl,-rpath,$ORIGIN/../sdk"
ORIGIN = "-Wl,-rpath,$ORIGIN"
IMPORT = "from . import _C"
AMD_REGISTRY = 'LibraryEntry("hip", "core", "libhip.so*", "hip*.dll")\n'


@pytest.fixture
def check(check):
    return partial(check, strict=True)


def app(wheel, tmp_path, library, flags=(), init=IMPORT, files=None, **options):
    module = extension(tmp_path, "_C", library, flags)
    return wheel("app", {f"app/{module.name}": module, **(files or {})}, init=init, **options)


def test_missing_library(tmp_path, wheel, check, imports, tracer):
    wheels = [app(wheel, tmp_path, tracer, [TO_SDK], requires=["sdk"])]
    (finding,) = check(wheels, "error missing-library").findings
    assert finding.file.startswith("app/_C.")
    assert "libtracer.so.1" in finding.message
    assert not imports(wheels)
    check(wheels, allow_external=["libtracer.so.*"])
    wheels.append(wheel("sdk", [tracer]))
    check(wheels)
    assert imports(wheels)


@pytest.mark.parametrize(
    ("name", "expected"), [("libcuda.so.1", []), ("libgomp.so.1", ["error missing-library"])]
)
def test_only_the_driver_and_manylinux_count_as_present(tmp_path, wheel, check, name, expected):
    library = compile_library(tmp_path / "libx.so", needs=[compile_library(tmp_path / name)])
    check([wheel("app", [library])], *expected)


def test_an_absent_requirement_is_named_before_a_strangers_copy(tmp_path, wheel, check, tracer):
    wheels = [app(wheel, tmp_path, tracer, requires=["vendor-tracer"]), wheel("other", [tracer])]
    (finding,) = check(wheels, "error missing-library").findings
    assert "vendor-tracer" in finding.fix


def test_a_suppliers_unused_plugin_only_warns(tmp_path, wheel, check, tracer):
    plugin = compile_library(
        tmp_path / "plugin.so.1", needs=[compile_library(tmp_path / "libmpi.so")]
    )
    sdk = wheel("sdk", [tracer, plugin])
    check(
        [app(wheel, tmp_path, tracer, [TO_SDK], requires=["sdk"]), sdk], "warning missing-library"
    )
    check([sdk], "error missing-library")


def test_unreachable_library_until_repair_preloads_it(tmp_path, wheel, check, imports, tracer):
    sdk = wheel("sdk", [tracer])
    broken = app(wheel, tmp_path, tracer, requires=["sdk"])
    (finding,) = check([broken, sdk], "error unreachable-library").findings
    assert "$ORIGIN/../sdk" in finding.fix
    assert not imports([broken, sdk])

    prodwheels("repair", broken, "--with", sdk, "--output-dir", tmp_path / "out")
    (repaired,) = (tmp_path / "out").glob("app*.whl")
    check([repaired, sdk])
    assert imports([repaired, sdk])
    report = check([repaired], "error missing-library")
    assert any("Add the sdk wheel" in finding.fix for finding in report.findings)


@pytest.mark.parametrize(("tags", "reached"), [("disable", True), ("enable", False)])
def test_only_rpath_is_inherited(tmp_path, wheel, check, imports, tracer, tags, reached):
    middle = adder(tmp_path / "libmiddle.so", 2, tracer)
    files = {"app/libmiddle.so": middle, "app/libtracer.so.1": tracer}
    wheels = [app(wheel, tmp_path, middle, [ORIGIN, f"-Wl,--{tags}-new-dtags"], files=files)]
    check(wheels, *([] if reached else ["error unreachable-library"]))
    assert imports(wheels) == reached


@pytest.mark.parametrize(
    ("listed", "registry", "init", "hint"),
    [
        (["tracer"], 'LibraryEntry("tracer", "core", "libtracer.so*", "")', "_rocm_init", None),
        (["hip"], "", "_rocm_init", "no preload reaches it"),
        (["hip", "tracer"], "", "_rocm_init", "registry does not have"),
        (
            ["tracer"],
            'LibraryEntry("tracer", "core", "libtracer.so*", "")',
            "_C",
            "nothing imports",
        ),
    ],
)
def test_foreign_preload_list(tmp_path, wheel, check, tracer, listed, registry, init, hint):
    hook = (
        f"open({str(tmp_path / 'ran')!r}, 'w')\n"
        "def initialize():\n    import rocm_sdk\n"
        f"    rocm_sdk.initialize_process(preload_shortnames={listed}, check_version='7.0')\n"
    )
    files = {"app/_rocm_init.py": hook}
    torch = app(
        wheel, tmp_path, tracer, init=f"from . import {init}", files=files, requires=["sdk"]
    )
    sdk_files = {
        "_rocm_sdk_core/lib/libtracer.so.1": tracer,
        "_rocm_sdk_core/lib/libhip.so.7": compile_library(tmp_path / "libhip.so.7"),
        "sdk/_dist_info.py": AMD_REGISTRY + registry,
    }
    report = check(
        [torch, wheel("sdk", sdk_files)], *(["error unreachable-library"] if hint else [])
    )
    assert not hint or any(hint in finding.message for finding in report.findings)
    assert not (tmp_path / "ran").exists()


def test_a_preload_list_that_is_computed_is_unchecked(wheel, check):
    init = "import rocm_sdk\nrocm_sdk.preload_libraries(*names())"
    check([wheel("app", init=init)], "warning unchecked")


def test_a_shim_counts_in_a_module_for_a_later_python(tmp_path, wheel, check, tracer):
    sdk = wheel("sdk", [tracer])
    built = app(wheel, tmp_path, tracer, init=f"{IMPORT}\nlazy import json\n", requires=["sdk"])
    prodwheels("repair", built, "--with", sdk, "--output-dir", tmp_path / "out")
    check([*(tmp_path / "out").glob("app*.whl"), sdk])


def test_a_program_is_no_library(tmp_path, wheel, check, imports, tracer):
    (tmp_path / "main.c").write_text("int tracer(void) { return 1; } int main(void) { return 0; }")
    run("gcc", "-pie", "-fPIE", "-rdynamic", "main.c", "-o", "main", cwd=tmp_path)
    files = {"app/libtracer.so.1": tmp_path / "main"}
    wheels = [app(wheel, tmp_path, tracer, [ORIGIN], files=files)]
    check(wheels, "error missing-library")
    assert not imports(wheels)


@pytest.mark.parametrize(("version", "binds"), [("@V1", True), ("@V2", False), ("@@V2", True)])
def test_which_versions_serve_a_plain_reference(
    tmp_path, wheel, check, imports, tracer, version, binds
):
    (tmp_path / "map").write_text("V1 { local: old; }; V2 { } V1;")
    source = f'int old(void) {{ return 1; }} __asm__(".symver old, tracer{version}");'
    flags = [f"-Wl,--version-script={tmp_path}/map"]
    newer = compile_library(tmp_path / "new" / tracer.name, source, flags=flags)
    wheels = [app(wheel, tmp_path, tracer, [TO_SDK], requires=["sdk"]), wheel("sdk", [newer])]
    check(wheels, *([] if binds else ["error missing-symbol"]))
    assert imports(wheels) == binds


def test_quiet_when_importing_a_requirement_loads_it(tmp_path, wheel, check, imports, tracer):
    base = wheel("base", [extension(tmp_path / "b", "_C", tracer, [ORIGIN]), tracer], init=IMPORT)
    wheels = [app(wheel, tmp_path, tracer, init=f"import base\n{IMPORT}", requires=["base"]), base]
    check(wheels)
    assert imports(wheels)
    check(
        [app(wheel, tmp_path, tracer, init=f"import base\n{IMPORT}"), base],
        "warning unresolved-requirement",
    )
    check([app(wheel, tmp_path, tracer), base], "error unreachable-library")


def test_a_library_opened_with_ctypes_counts(tmp_path, wheel, check, imports, tracer):
    files = {"app/lib/libtracer.so.1": tracer}
    init = f"import ctypes\nctypes.CDLL(__path__[0] + '/lib/libtracer.so.1')\n{IMPORT}"
    wheels = [app(wheel, tmp_path, tracer, init=init, files=files)]
    check(wheels)
    assert imports(wheels)
    init = f"import ctypes  # ctypes.CDLL('libtracer.so.1')\n{IMPORT}"
    check([app(wheel, tmp_path, tracer, init=init, files=files)], "error unreachable-library")


def test_builder_path(tmp_path, wheel, check, tracer):
    files, builder = {"app/libtracer.so.1": tracer}, f"-Wl,-rpath,{tmp_path}"
    only = app(wheel, tmp_path, tracer, [builder], files=files)
    report = check([only], "error builder-path", "error unreachable-library")
    assert str(tmp_path) in report.findings[1].message
    check([app(wheel, tmp_path, tracer, [builder, ORIGIN], files=files)], "warning builder-path")
    check([app(wheel, tmp_path, tracer, [ORIGIN], files=files)])


def test_dlopen_name(tmp_path, wheel, check, tracer):
    def opener(*names):
        calls = " || ".join(f'dlopen("{name}", 2)' for name in names)
        source = f"void *dlopen(const char *, int); int f(void) {{ return !!({calls}); }}"
        return compile_library(tmp_path / "libopener.so.1", source)

    check([wheel("app", [opener("libtracer.so"), tracer])], "warning dlopen-name")
    check([wheel("app", [opener("libtracer.so", "libtracer.so.1"), tracer])])
    alias = compile_library(tmp_path / "libtracer.so", needs=[tracer], flags=[ORIGIN])
    check([wheel("app", [opener("libtracer.so"), tracer, alias])])


def test_missing_symbol_across_wheels(tmp_path, wheel, check, imports, tracer):
    built = app(wheel, tmp_path, tracer, [TO_SDK], requires=["sdk"])
    newer = compile_library(tmp_path / "new" / tracer.name, "int tracer2(void) { return 1; }")
    wheels = [built, wheel("sdk", [newer])]
    (finding,) = check(wheels, "error missing-symbol").findings
    assert "needs tracer," in finding.message
    assert not imports(wheels)


def test_an_unreachable_library_does_not_hide_a_missing_symbol(tmp_path, wheel, check, tracer):
    source = "int tracer(), __kmpc_fork_call(); int f() { return tracer() + __kmpc_fork_call(); }"
    library = compile_library(tmp_path / "libx.so", source, needs=[tracer])
    report = check(
        [wheel("app", [library, tracer])], "error unreachable-library", "error missing-symbol"
    )
    assert "needs __kmpc_fork_call, which" in report.findings[1].message
    check([wheel("app", [library])], "error missing-library")


def test_missing_symbol_version(tmp_path, wheel, check, imports):
    def versioned(version):
        (tmp_path / "map").write_text(f"{version} {{ global: *; }};")
        return adder(tmp_path / "libtracer.so.1", 1, flags=[f"-Wl,--version-script={tmp_path}/map"])

    built = app(wheel, tmp_path, versioned("V2"), [TO_SDK], requires=["sdk"])
    check([built, wheel("sdk", [versioned("V2")])])
    wheels = [built, wheel("sdk", [versioned("V1")])]
    assert "version V2" in check(wheels, "error missing-symbol").findings[0].message
    assert not imports(wheels)


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("int __kmpc_fork_call(void)", ["error missing-symbol"]),
        ("__attribute__((weak)) int __kmpc_fork_call(void)", []),
        ("int PyLong_FromLong(void)", []),
        ("int getpid(void)", []),
        ("int _Znwm(void)", ["error missing-symbol"]),  # C++, without linking libstdc++.
    ],
)
def test_symbols_of_a_library_that_links_nothing(tmp_path, wheel, check, declaration, expected):
    name = declaration.rpartition(" ")[2].partition("(")[0]
    source = f"{declaration}; int f(void) {{ return {name}(); }}"
    check(
        [wheel("app", [compile_library(tmp_path / "libx.so", source, flags=["-nostdlib"])])],
        *expected,
    )


@pytest.mark.parametrize("mode", ["RTLD_GLOBAL", "RTLD_LOCAL"])
def test_a_symbol_that_is_not_linked_must_be_global(tmp_path, wheel, check, imports, tracer, mode):
    empty = compile_library(tmp_path / "e" / "libtracer.so.9")
    init = f"import ctypes\nctypes.CDLL(__path__[0] + '/libtracer.so.1', ctypes.{mode})\n{IMPORT}"
    files = {"app/libtracer.so.1": tracer, "app/libtracer.so.9": empty}
    wheels = [app(wheel, tmp_path, empty, [ORIGIN], init=init, files=files)]
    check(wheels, *(["error missing-symbol"] if mode == "RTLD_LOCAL" else []))
    assert imports(wheels) == (mode == "RTLD_GLOBAL")


@pytest.mark.parametrize(
    ("source", "is_global", "expected"),
    [
        ("int devices = 1;", True, ["error symbol-clash"]),
        ("int smi_init(void) { return 1; }", True, ["warning symbol-clash"]),
        ("const int table = 1;", True, ["warning symbol-clash"]),
        ("int devices = 1;", False, []),
        ("__attribute__((weak)) int devices = 1;", True, []),
        ('__attribute__((visibility("hidden"))) int devices = 1;', True, []),
    ],
)
def test_symbol_clash(tmp_path, wheel, check, source, is_global, expected):
    libraries = [compile_library(tmp_path / f"lib{name}.so.1", source) for name in ("one", "two")]
    init = f"import rocm_sdk\nrocm_sdk.preload_libraries('one', 'two', rtld_global={is_global})"
    check([wheel("app", init=init, requires=["sdk"]), wheel("sdk", libraries)], *expected)


def test_two_copies_of_a_unique_runtime(tmp_path, wheel, check):
    def user(name, runtime):
        library = compile_library(tmp_path / runtime)
        using = compile_library(tmp_path / f"lib{name}.so", needs=[library], flags=[ORIGIN])
        return wheel(name, [using, library])

    first = user("one", "libgomp.so.1")
    report = check([first, user("two", "libgomp-a34b3233.so.1")], "error duplicate-library")
    assert "two/libgomp-a34b3233.so.1" in report.findings[0].message
    check([first, user("two", "libgomp.so.1")], "error duplicate-library")
    check([first, user("two", "libgompish.so.1")])
    check([user("one", "libzip.so.1"), user("two", "libzip.so.1")], "warning duplicate-library")


def test_a_renamed_runtime_beside_the_systems(tmp_path, wheel, check):
    renamed, system = (compile_library(tmp_path / n) for n in ("libgomp-a34b.so.1", "libgomp.so.1"))
    library = compile_library(tmp_path / "libx.so", needs=[renamed, system], flags=[ORIGIN])
    wheels = [wheel("app", [library, renamed])]
    check(wheels, "error duplicate-library", allow_external=["libgomp.so.1"])


def test_a_copied_alias_is_an_error_once_both_load(tmp_path, wheel, check, tracer):
    alias = compile_library(tmp_path / "libtracer.so")
    files = {"app/libtracer.so": tracer, "app/libtracer.so.1": tracer}
    check([app(wheel, tmp_path, tracer, [ORIGIN], files=files)], "warning duplicate-library")
    both = app(wheel, tmp_path, tracer, [ORIGIN, "-Wl,--no-as-needed", alias], files=files)
    check([both], "error duplicate-library")
