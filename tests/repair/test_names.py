"""The names that libraries answer to: bare ones for dlopen, and OpenMP's own."""

import os

import pytest

from prodwheels.check import check_wheels
from prodwheels.errors import InputError, ProdwheelsError
from support.native import compile_library, make_wheel
from support.repairing import adder, contents, evaluate, extension, install_into

OPENER = """#include <dlfcn.h>
int helper(void) {
  void *library = dlopen("libruntime.so", RTLD_NOW);
  return library ? ((int (*)(void))dlsym(library, "runtime"))() : -1;
}"""
VALUE = "import app; result = app.value()"


@pytest.fixture
def opening(tmp_path):
    """Makes a wheel whose helper library opens libruntime.so, and links nothing."""
    helper = compile_library(tmp_path / "libhelper.so", OPENER)
    module = extension(tmp_path, "_C", helper, ["-Wl,-rpath,$ORIGIN"])
    files = {f"app/{file.name}": file for file in (helper, module)}
    files["app/__init__.py"] = "from ._C import value"
    return lambda more=(): make_wheel(tmp_path / "in", "app", files | dict(more))


def test_a_bare_name_leads_to_the_providers_library(tmp_path, vendor, opening, repair):
    plain = repair(opening(), vendor.wheel, dlopen=("runtime",), output="plain")
    assert evaluate([install_into(tmp_path / "a", plain.wheel, vendor.wheel)], VALUE)[0] == -1

    result = repair(opening(), vendor.wheel, dlopen=("libruntime.so",))
    assert result.preloaded == ("libbase.so.1", "libruntime.so.6", "libruntime.so")
    sites = [install_into(tmp_path / "b", result.wheel), install_into(tmp_path / "c", vendor.wheel)]
    assert evaluate(sites, VALUE)[0] == 42
    findings = check_wheels([result.wheel, vendor.wheel]).findings
    assert [finding for finding in findings if finding.wheel == result.wheel.name] == []

    again = repair(result.wheel, vendor.wheel, dlopen=("libruntime.so",), output="again")
    assert contents(again.wheel) == contents(result.wheel)
    without = repair(result.wheel, vendor.wheel, dlopen=("runtime",), output="without")
    assert contents(without.wheel) == contents(plain.wheel)


def test_a_bare_name_leads_to_the_wheels_own_library(tmp_path, vendor, opening, repair):
    files = {f"app/lib/{library.name}": library for library in (vendor.runtime, vendor.base)}
    result = repair(opening(files), dlopen=("libruntime.so",))
    assert evaluate([install_into(tmp_path / "root", result.wheel)], VALUE)[0] == 42


def test_pure_wheels_share_a_bare_name(tmp_path, vendor, repair):
    init = "import ctypes; value = ctypes.CDLL('libruntime.so').runtime"
    results = [
        repair(
            make_wheel(tmp_path, name, {f"{name}/__init__.py": init}, tag="py3-none-any"),
            vendor.wheel,
            dlopen=("libruntime.so",),
        )
        for name in ("app", "other")
    ]
    assert results[0].platform_tag.endswith("_x86_64")
    site = install_into(tmp_path / "root", vendor.wheel, *(result.wheel for result in results))
    assert evaluate([site], f"import other; {VALUE}")[0] == 42


def test_a_bare_name_that_cannot_be_supplied(tmp_path, vendor, opening, repair):
    with pytest.raises(InputError, match=r"no provider has 'libgone\.so'"):
        repair(opening(), vendor.wheel, dlopen=("libgone.so",))
    driver = compile_library(tmp_path / "libcuda.so.1")
    runtime = compile_library(tmp_path / "libruntime.so.6", needs=[driver])
    result = repair(opening({"app/libruntime.so.6": runtime}), dlopen=("libruntime.so",))
    assert "libruntime.so is not supplied" in result.warnings[0]
    assert evaluate([install_into(tmp_path / "root", result.wheel)], VALUE)[0] == -1


def test_a_grafted_openmp_is_the_only_one_in_the_process(tmp_path, repair):
    source = "int omp_get_max_threads(void); int threads(void) { return omp_get_max_threads(); }"
    library = compile_library(tmp_path / "libthreads.so", source, flags=["-lgomp"])
    result = repair(make_wheel(tmp_path, "app", {"app/libthreads.so": library}))
    assert list(result.grafted) == ["app.libs/libgomp.so.1"]
    site, cores = install_into(tmp_path / "root", result.wheel), os.sched_getaffinity(0)
    code = f"""import ctypes; ctypes.CDLL('libgomp.so.1')
result = ctypes.CDLL('{site}/app/libthreads.so').threads()"""
    threads, mapped = evaluate([site], code, env={"GOMP_CPU_AFFINITY": " ".join(map(str, cores))})
    assert threads == len(cores)
    assert len([path for path in mapped if "libgomp" in path.name]) == 1


def test_an_openmp_that_came_renamed_gets_a_warning(tmp_path, repair):
    def warnings(name):
        files = {f"app.libs/{name}": compile_library(tmp_path / name)}
        return repair(make_wheel(tmp_path, "app", files)).warnings

    assert "one core" in warnings("libgomp-0a1b2c3d.so.1")[0]
    assert warnings("libgomp.so.1") == ()


def test_the_drivers_libraries_are_not_grafted(tmp_path, repair):
    decoder = adder(tmp_path / "host" / "libnvcuvid.so.1", 1)
    wheel = make_wheel(tmp_path, "app", {"app/libx.so": adder(tmp_path / "libx.so", 1, decoder)})
    with pytest.raises(ProdwheelsError, match="belongs to the GPU driver"):
        repair(wheel, graft_from=(decoder.parent,))
    assert not repair(wheel, graft_from=(decoder.parent,), allow_external=(decoder.name,)).grafted
