"""What code written for AMD's rocm_sdk relies on."""

import pytest

from sdk.kit import HIP, HIPBLAS, VERSION, Sdk, write
from support.repairing import adder
from support.tools import run

MISMATCH = "The program was compiled against a ROCm version matching"


def test_find_libraries_gives_paths_in_order_and_loads_nothing(installed):
    code = """
import pathlib
found = rocm_sdk.find_libraries("miopen", "rocdxg", "amdhip64")
result = found, all(isinstance(path, pathlib.Path) for path in found), mapped("libamdhip64")
"""
    miopen = installed.site / "_rocm_sdk_libraries/lib/libMIOpen.so.1"
    hip = installed.core / "lib/libamdhip64.so.7"
    assert installed.evaluate(code) == [[str(miopen), str(hip)], True, []]
    assert (hip.parent / "libhsa-runtime64.so.1").is_file()  # Where triton looks.


@pytest.mark.parametrize("function", ["find_libraries", "preload_libraries"])
def test_the_exception_types_are_amds(own, function):
    (own.core / "lib/libamd_comgr.so.3").unlink()
    own.remove("_rocm_sdk_libraries")
    unknown, never_shipped, deleted, not_installed = own.evaluate(
        f"result = [raised(rocm_sdk.{function}, n) for n in ('x', 'hipfile', 'amd_comgr', 'rccl')]"
    )
    assert unknown.startswith("ModuleNotFoundError: Unknown rocm library 'x'")
    assert never_shipped.startswith("FileNotFoundError: ")
    assert deleted.startswith("FileNotFoundError: ")
    assert not_installed.startswith("ModuleNotFoundError: ")
    assert "pip install rocm-sdk-libraries" in not_installed


def test_a_library_that_cannot_load_is_an_os_error(own):
    write(own.core, {"lib/libhsa-runtime64.so.1": "not a library" * 10})
    error = own.evaluate("result = raised(rocm_sdk.preload_libraries, 'amdhip64')")
    assert error.startswith("OSError: libamdhip64.so.7 (for __main__) needs ")
    assert "invalid ELF header" in error


def test_preloading_is_global_by_default_and_cached(installed):
    code = """
rocm_sdk.preload_libraries("hipblas")
first = rocm_sdk._ALL_CDLLS["hipblas"]
rocm_sdk.initialize_process(preload_shortnames=["hipblas", "miopen"], added_later=True)
result = ctypes.CDLL(None).hipblas(), is_global("MIOpen"), rocm_sdk._ALL_CDLLS["hipblas"] is first
"""
    assert installed.evaluate(code) == [HIPBLAS, True, True]


def test_each_handle_is_a_cdll_of_its_own(installed):
    code = """
rocm_sdk.preload_libraries("miopen", "amd_comgr", rtld_global=False)
miopen, comgr = rocm_sdk._ALL_CDLLS.values()
result = type(comgr) is ctypes.CDLL, comgr._name, miopen.MIOpen(), hasattr(comgr, "MIOpen")
"""
    assert installed.evaluate(code) == [True, f"{installed.core}/lib/libamd_comgr.so.3", 7, False]


def test_a_version_is_matched_whole_or_by_wildcard_or_by_regex(installed, sdk):
    good = [VERSION, sdk.report["version"], "7.*", "*", "7.*.0", "*.1.*"]
    bad = ["7.1", "7.1.0.1", "6.*", "7x1x0", "*.2"]
    code = f"""
import re
patterns = [*{good}, re.compile(r"7\\.1"), *{bad}, re.compile(r"1\\.0")]
result = [warned(rocm_sdk.initialize_process, check_version=one) for one in patterns]
"""
    said = installed.evaluate(code)
    assert [len(one) for one in said] == [0] * (len(good) + 1) + [1] * (len(bad) + 1)
    assert all(one[0].startswith(f"UserWarning: {MISMATCH}") for one in said if one)


def test_a_version_with_a_local_part_matches_itself(tmp_path):
    adder(tmp_path / "rocm/lib/libamdhip64.so.7", 1)
    version = "7.10.0.dev0+efed3c"
    made = Sdk.make(tmp_path / "rocm", tmp_path / "wheels", "--no-devel", version=version)
    code = """
wanted = rocm_sdk.__version__, "7.10.0.dev0+other"
result = wanted[0], [len(warned(rocm_sdk.initialize_process, check_version=v)) for v in wanted]
"""
    assert made.install(tmp_path / "venv", "rocm").evaluate(code) == [version, [0, 1]]


def test_the_preload_variable(installed):
    code = """
rocm_sdk.initialize_process(env_override=False)
before = list(rocm_sdk._ALL_CDLLS)
rocm_sdk.initialize_process(preload_shortnames=["rccl"])
result = before, list(rocm_sdk._ALL_CDLLS)
"""
    loaded = installed.evaluate(code, ROCM_SDK_PRELOAD_LIBRARIES=" miopen;;amd_comgr , rocm_smi64,")
    assert loaded == [[], ["rccl", "miopen", "amd_comgr", "rocm_smi64"]]
    code = "result = raised(rocm_sdk.initialize_process)"
    error = installed.evaluate(code, ROCM_SDK_PRELOAD_LIBRARIES="nothing")
    assert error.startswith("RuntimeError: Could not preload ROCM_SDK_PRELOAD_LIBRARIES=nothing")


def test_the_verbose_variable(installed):
    command = (installed.python, "-Ic", "import rocm_sdk; rocm_sdk.preload_libraries('amd_comgr')")
    assert run(*command).stderr == ""
    said = run(*command, env={"ROCM_SDK_VERBOSE": 1})
    assert f"{installed.core}/lib/libamd_comgr.so.3" in said.stderr
    assert said.stdout == ""


def test_preloading_imports_next_to_nothing(installed):
    code = f"""
import ctypes, os, sys
sys.path.append({str(installed.site)!r})
before = set(sys.modules)
import rocm_sdk
rocm_sdk.initialize_process(preload_shortnames=["hipblas"], check_version="7.*")
print(*sorted(set(sys.modules) - before))
"""
    imported = run(installed.python, "-I", "-S", "-c", code).stdout.split()
    assert imported == ["rocm_sdk", "rocm_sdk._loader", "rocm_sdk._registry"]


def test_the_private_registry(installed):
    code = """
import importlib.util, pathlib
from rocm_sdk import _dist_info as info
from rocm_sdk_core._cli import _get_core_module_path
entry = info.ALL_LIBRARIES["amdhip64"]
folder = pathlib.Path(importlib.util.find_spec(entry.package.get_py_package_name()).origin).parent
result = {
    "files": list((folder / entry.posix_relpath).glob(entry.so_pattern)),
    "rest": [entry.shortname, entry.optional, entry.dll_pattern, entry.windows_relpath],
    "core": [info.ALL_PACKAGES["core"].get_py_package_name(), _get_core_module_path()],
    "targets": [info.AVAILABLE_TARGET_FAMILIES, info.DEFAULT_TARGET_FAMILY],
    "versions": [rocm_sdk.__version__, info.__version__],
}
"""
    assert installed.evaluate(code) == {
        "files": [f"{installed.core}/lib/libamdhip64.so.7"],
        "rest": ["amdhip64", False, "", "bin"],
        "core": ["_rocm_sdk_core", str(installed.core)],
        "targets": [["gfx90a", "gfx942"], "gfx90a"],
        "versions": [VERSION, VERSION],
    }


def test_a_seeded_handle_substitutes_a_library(own, tmp_path):
    other = adder(tmp_path / "libamdhip64.so.7", 500)
    (own.core / "lib/libamdhip64.so.7").unlink()
    code = f"""
rocm_sdk._ALL_CDLLS["amdhip64"] = ctypes.CDLL({str(other)!r})
rocm_sdk.preload_libraries("amdhip64", "hipblas")
result = rocm_sdk._ALL_CDLLS["hipblas"].hipblas()
"""
    assert own.evaluate(code) == HIPBLAS - HIP + 500


def test_a_freezers_hook_can_replace_find_libraries(own, tmp_path):
    moved = (own.core / "lib/libamd_comgr.so.3").rename(tmp_path / "libamd_comgr.so.3")
    own.remove("_rocm_*")
    code = f"""
rocm_sdk._ALL_CDLLS["rccl"] = "seeded"
rocm_sdk.find_libraries = lambda *names: [{str(moved)!r} for name in names]
rocm_sdk.initialize_process(preload_shortnames=["amd_comgr", "rccl"], check_version="7.*")
result = mapped("libamd_comgr"), is_global("amd_comgr"), rocm_sdk._ALL_CDLLS["rccl"]
"""
    assert own.evaluate(code) == [[str(moved)], True, "seeded"]
