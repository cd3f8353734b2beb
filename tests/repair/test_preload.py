"""What the shim loads, from where, and how."""

import ast

import pytest

from prodwheels import resources
from prodwheels.errors import InputError, ProdwheelsError
from support.native import compile_library, make_wheel
from support.repairing import adder, contents, evaluate, extension, install_into
from support.tools import run

VALUE = "import app; result = app.value()"


def test_dependencies_load_first_and_an_old_copy_does_not_win(tmp_path, vendor, package, repair):
    result = repair(package(), vendor.wheel)
    assert result.preloaded == ("libbase.so.1", "libruntime.so.6")
    assert (result.edited, result.grafted) == ((), {})
    old = adder(tmp_path / "old" / "libbase.so.1", 7).parent
    site = install_into(tmp_path / "root", result.wheel, vendor.wheel)
    value, mapped = evaluate([site], VALUE, env={"LD_LIBRARY_PATH": old})
    assert value == 42
    assert [path for path in mapped if "libbase" in path.name] == [site / "vendor/lib/libbase.so.1"]


def test_the_wheel_does_not_import_before_repair(tmp_path, vendor, package):
    site = install_into(tmp_path / "root", package(), vendor.wheel)
    with pytest.raises(AssertionError, match=r"libruntime\.so\.6: cannot open"):
        evaluate([site], VALUE)


def test_each_wheel_may_have_its_own_root(tmp_path, vendor, package, repair):
    wheels = (repair(package(), vendor.wheel).wheel, vendor.wheel)
    sites = [install_into(tmp_path / f"root {n} é", wheel) for n, wheel in enumerate(wheels)]
    assert evaluate(sites, VALUE)[0] == 42


def test_an_absent_provider_is_named_with_who_needs_it(tmp_path, vendor, package, repair):
    site = install_into(tmp_path / "root", repair(package(), vendor.wheel).wheel)
    code = "try: import app\nexcept ImportError as error: result = str(error)"
    message = evaluate([site], code)[0]
    assert "libruntime.so.6 needs libbase.so.1" in message
    assert "pip install vendor-runtime" in message


def test_the_shim_is_literal_data_and_the_one_loader(vendor, package, repair):
    files = contents(repair(package(), vendor.wheel).wheel)
    assert files["_app_preload/_loader.py"] == (resources.runtime_dir() / "_loader.py").read_bytes()
    data = {
        node.targets[0].id: ast.literal_eval(node.value)
        for node in ast.parse(files["_app_preload/__init__.py"]).body
        if isinstance(node, ast.Assign) and not isinstance(node.value, ast.Call)
    }
    assert data["FORMAT"] == 1
    assert data["VERSIONS"] == {"vendor-runtime": "6.4"}
    assert data["LIBRARIES"][0][:4] == (
        "libbase.so.1",
        "vendor-runtime",
        "vendor",
        "lib/libbase.so.1",
    )


def test_a_file_name_never_becomes_code(tmp_path, vendor, package, repair):
    odd = {f"vendor/l'i\"b {{é}}/{path.name}": path for path in vendor.files.values()}
    provider = make_wheel(
        tmp_path, "vendor-runtime", {k.replace('"', ""): v for k, v in odd.items()}
    )
    site = install_into(tmp_path / "root", repair(package(), provider).wheel, provider)
    assert evaluate([site], VALUE)[0] == 42


@pytest.mark.parametrize("name", ["plugin", "libPlugin.so.*", "libPlug*"])
def test_a_dlopen_library_is_preloaded(tmp_path, vendor, package, repair, name):
    result = repair(package(), vendor.wheel, dlopen=(name,))
    site = install_into(tmp_path / "root", result.wheel, vendor.wheel)
    code = "import app, ctypes; result = ctypes.CDLL('libPlugin.so.2').Plugin()"
    assert evaluate([site], code)[0] == 41


def test_a_short_name_means_the_newest_version(tmp_path, vendor, package, repair):
    files = {f"more/libjit.so.{n}": adder(tmp_path / f"libjit.so.{n}", n) for n in (9, 10)}
    result = repair(package(), vendor.wheel, make_wheel(tmp_path, "more", files), dlopen=("jit",))
    assert [name for name in result.preloaded if "jit" in name] == ["libjit.so.10"]


def test_an_unknown_dlopen_name_is_an_error_and_an_unknown_global_is_not(vendor, package, repair):
    with pytest.raises(InputError, match="no provider has 'plugn'") as caught:
        repair(package(), vendor.wheel, dlopen=("plugn",))
    assert "Did you mean Plugin?" in caught.value.hint
    assert len(repair(package(), vendor.wheel, global_libraries=("plugn",)).preloaded) == 2


def test_only_the_named_libraries_are_global(tmp_path, vendor, package, repair):
    result = repair(package(), vendor.wheel, global_libraries=("base",))
    site = install_into(tmp_path / "root", result.wheel, vendor.wheel)
    code = (
        "import app, ctypes; result = [hasattr(ctypes.CDLL(None), n) for n in ('base', 'runtime')]"
    )
    assert evaluate([site], code)[0] == [True, False]


def test_the_copy_that_the_search_path_names_wins_over_a_private_one(tmp_path, vendor, repair):
    library = adder(
        tmp_path / "libx.so", 1, vendor.base, flags=["-Wl,-rpath,$ORIGIN/../vendor/lib"]
    )
    files = {"app/__init__.py": "", "app/libx.so": library}
    wheel = make_wheel(tmp_path, "app", files, metadata=["Requires-Dist: other"])
    other = make_wheel(tmp_path, "other", {"other/libbase.so.1": vendor.base})
    assert repair(wheel, other, vendor.wheel).pins == ("vendor-runtime==6.4",)


def test_a_soname_is_found_in_a_file_of_another_name(tmp_path, vendor, package, repair):
    files = {"vendor/libr-1a2b.so": vendor.runtime, "vendor/libbase.so.1.2.3": vendor.base}
    provider = make_wheel(tmp_path, "vendor-runtime", files)
    site = install_into(tmp_path / "root", repair(package(), provider).wheel, provider)
    assert evaluate([site], VALUE)[0] == 42


def test_a_library_that_needs_the_driver_does_not_break_the_import(
    tmp_path, vendor, package, repair
):
    driver = adder(tmp_path / "driver" / "libcuda.so.1", 100)
    direct = adder(tmp_path / "libdirect.so.1", 10, driver)
    provider = make_wheel(tmp_path, "direct", {"direct/libdirect.so.1": direct})
    lazy = adder(tmp_path / "liblazy.so", 1, direct)
    result = repair(package({"app/liblazy.so": lazy}), vendor.wheel, provider)
    assert "libdirect.so.1" not in result.preloaded
    assert "direct==1.0" in result.pins
    site = install_into(tmp_path / "root", result.wheel, vendor.wheel, provider)
    assert evaluate([site], VALUE)[0] == 42
    code = f"import app, ctypes; result = ctypes.CDLL('{site}/app/liblazy.so').lazy()"
    assert evaluate([site], code, env={"LD_LIBRARY_PATH": driver.parent})[0] == 111


def test_a_provider_library_with_no_soname_is_reached_by_search_path(tmp_path, repair):
    bare = adder(tmp_path / "libbare.so", 42, soname="")
    module = extension(tmp_path, "_C", bare)
    provider = make_wheel(tmp_path, "bare", {"bare/libbare.so": bare})
    files = {"app/__init__.py": "from ._C import value", f"app/{module.name}": module}
    result = repair(make_wheel(tmp_path, "app", files), provider)
    bare.unlink()
    assert evaluate([install_into(tmp_path / "root", result.wheel, provider)], VALUE)[0] == 42


def test_what_a_provider_lacks_is_an_error_unless_allowed(tmp_path, vendor, package, repair):
    provider = make_wheel(tmp_path, "half", {"half/libruntime.so.6": vendor.runtime})
    with pytest.raises(ProdwheelsError, match=r"libbase\.so\.1, needed by half/libruntime\.so\.6"):
        repair(package(), provider)
    assert not (tmp_path / "out").exists()
    result = repair(package(), provider, allow_external=("libbase.so.*",))
    assert result.preloaded == ("libruntime.so.6",)


def test_a_damaged_provider_library_matters_only_if_needed(tmp_path, vendor, package, repair):
    def provider(damaged):
        cut = {damaged: vendor.files[damaged].read_bytes()[:2000]}
        return make_wheel(tmp_path, "vendor-runtime", {**vendor.files, **cut})

    with pytest.raises(InputError, match=r"vendor/lib/libbase\.so\.1 is damaged"):
        repair(package(), provider("vendor/lib/libbase.so.1"))
    # Looking for a library that no provider has makes it read them all.
    library = adder(tmp_path / "liba.so", 1, adder(tmp_path / "libhost.so.1", 1))
    wheel, spoilt = package({"app/liba.so": library}), provider("vendor/lib/libPlugin.so.2")
    assert repair(wheel, spoilt, graft_from=(tmp_path,)).grafted


def test_a_provider_that_sets_itself_up_is_imported_first(tmp_path, vendor, repair):
    """As torchvision needs torch and the GPU runtime, with only torch given."""
    core = adder(tmp_path / "libcore.so", 100, vendor.runtime)
    module = extension(tmp_path, "_C", core)
    files = {"core/__init__.py": "from . import _C", f"core/{module.name}": module}
    built = make_wheel(tmp_path, "core", {**files, "core/lib/libcore.so": core}, version="2.6+x")
    core_wheel = repair(built, vendor.wheel).wheel

    ops = adder(tmp_path / "libops.so", 1000, core, vendor.base)
    source = "import ctypes; value = ctypes.CDLL(__path__[0] + '/libops.so').ops"
    wheel = make_wheel(tmp_path, "app", {"app/__init__.py": source, "app/libops.so": ops})
    result = repair(wheel, core_wheel, graft_from=(vendor.base.parent,))
    assert (result.pins, result.grafted) == (("core==2.6+x",), {})
    site = install_into(tmp_path / "root", result.wheel, core_wheel, vendor.wheel)
    assert evaluate([site], VALUE)[0] == 1182


def test_repair_runs_nothing_from_the_wheel(tmp_path, vendor, package, repair):
    mark = tmp_path / "ran"
    source = f'int creat(); __attribute__((constructor)) void f(void) {{ creat("{mark}", 0600); }}'
    library = compile_library(tmp_path / "libmark.so", source, needs=[vendor.base])
    files = {"app/libmark.so": library, "app/__init__.py": f"open({str(mark)!r}, 'w')"}
    repair(package(files), vendor.wheel)
    assert not mark.exists()
    run("true", env={"LD_PRELOAD": f"{vendor.base} {library}"})
    assert mark.exists()
