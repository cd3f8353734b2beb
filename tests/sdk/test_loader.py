"""The ways in which preloading has gone wrong for the users of GPU wheels."""

import shutil

import pytest

from sdk.kit import HIP, HIPBLAS, VERSION, write
from support.repairing import adder
from support.tools import need, run

HIPBLAS_VALUE = """
rocm_sdk.initialize_process(preload_shortnames=["hipblas"], check_version="7.1.0")
result = ctypes.CDLL(None).hipblas()
"""


@pytest.fixture(scope="module")
def old_toolkit(tmp_path_factory):
    """The same SONAMEs, with other values."""
    folder = tmp_path_factory.mktemp("old")
    for name in ("libamdhip64.so.7", "libhsa-runtime64.so.1", "libamd_comgr.so.3"):
        adder(folder / name, 500)
    return folder


def on_path(*folders):
    return f"sys.path[:0] = {[str(folder) for folder in folders]}\n"


def test_dependencies_load_first_by_full_path(own, old_toolkit):
    """With no search paths left, only the order can lead the loader to our copies."""
    for library in own.site.glob("_rocm_sdk_*/lib/lib*.so.*"):
        run(need("patchelf"), "--remove-rpath", library)
    assert own.evaluate(HIPBLAS_VALUE, LD_LIBRARY_PATH=old_toolkit) == HIPBLAS


def test_an_old_toolkit_does_not_win_what_a_library_opens_later(installed, old_toolkit):
    code = f"{HIPBLAS_VALUE}result = result, rocm_sdk._ALL_CDLLS['amdhip64'].opened()"
    assert installed.evaluate(code, LD_LIBRARY_PATH=old_toolkit) == [HIPBLAS, 3]


@pytest.mark.parametrize("how", ["LD_PRELOAD", "imported first"])
def test_another_build_that_is_loaded_is_reused_with_one_warning(installed, old_toolkit, how):
    other = str(old_toolkit / "libamdhip64.so.7")
    code = f"ctypes.CDLL({other!r})" if how == "imported first" else ""
    code += """
said = warned(rocm_sdk.preload_libraries, "hipblas", rtld_global=False)
said += warned(rocm_sdk.preload_libraries, "amdhip64")
result = mapped("libamdhip64"), rocm_sdk._ALL_CDLLS["hipblas"].hipblas(), said
"""
    files, value, (said,) = installed.evaluate(
        code, **({how: other} if how == "LD_PRELOAD" else {})
    )
    assert (files, value) == ([other], HIPBLAS - HIP + 500)
    assert f"a different build of libamdhip64.so.7 is already loaded from {other}" in said


def test_the_same_build_from_elsewhere_is_reused_in_silence(installed, prefix):
    original = (prefix / "lib/librocm_smi64.so.1").resolve()
    code = "rocm_sdk.preload_libraries('rocm_smi64'); result = mapped('librocm_smi64')"
    assert installed.evaluate(code, LD_PRELOAD=original) == [str(original)]


def test_a_local_preload_can_be_promoted(installed):
    code = """
rocm_sdk.initialize_process(preload_shortnames=["hipblas"], rtld_global=False)
result = [is_global("hipblas"), is_global("amdhip64")]
rocm_sdk.preload_libraries("amdhip64")
result += [is_global("hipblas"), is_global("amdhip64")]
rocm_sdk.preload_libraries("hipblas")
result += [is_global("hipblas")]
"""
    assert installed.evaluate(code) == [False, False, False, True, True]


def test_each_wheel_may_have_its_own_root(own, tmp_path):
    roots = [tmp_path / name for name in ("device", "core", "libraries")]
    # Bazel gives every folder an __init__.py, so the import system picks the device wheel's.
    write(roots[0] / "_rocm_sdk_libraries", {"__init__.py": "", "lib/rocblas/gfx90a.dat": ""})
    for root in roots[1:]:
        root.mkdir()
        for folder in list(own.site.glob(f"*rocm_sdk_{root.name}*")):
            shutil.move(folder, root)
    assert own.evaluate(on_path(*roots) + HIPBLAS_VALUE) == HIPBLAS


def test_a_package_that_only_an_import_hook_knows_is_found(own, tmp_path):
    hidden = own.core.rename(tmp_path / "hidden")
    code = f"""
from importlib.util import spec_from_file_location
class Finder:
    def find_spec(name, path, target=None):
        if name == "_rocm_sdk_core":
            return spec_from_file_location(name, "{hidden}/__init__.py")
sys.meta_path.append(Finder)
"""
    assert own.evaluate(code + HIPBLAS_VALUE) == HIPBLAS


def test_a_second_sdk_never_fills_a_gap_in_the_first(own, installed):
    (own.core / "lib/libamd_comgr.so.3").unlink()
    code = f"""
sys.path.append({str(installed.site)!r})
rocm_sdk.preload_libraries("amdhip64")
result = raised(rocm_sdk.preload_libraries, "amd_comgr"), mapped("libamd_comgr")
"""
    error, files = own.evaluate(code)
    assert files == []
    assert f"{own.core}/lib/libamd_comgr.so.3 does not exist" in error


def test_a_missing_file_names_who_needed_it_and_nothing_is_loaded(own):
    (own.site / "_rocm_sdk_libraries/lib/librocblas.so.5").unlink()
    write(own.site, {"app.py": "import rocm_sdk\nrocm_sdk.preload_libraries('rccl', 'hipblas')"})
    error, loaded = own.evaluate("result = raised(__import__, 'app'), list(rocm_sdk._ALL_CDLLS)")
    assert error.startswith("FileNotFoundError: libhipblas.so.3 (for app) needs librocblas.so.5")
    assert loaded == []


def test_a_folder_that_an_uninstall_left_behind_is_no_package(own):
    own.remove("*rocm_sdk_libraries*")
    write(own.site, {"_rocm_sdk_libraries/lib/rocblas/library/TensileLibrary_gfx90a.dat": ""})
    error = own.evaluate("result = raised(rocm_sdk.find_libraries, 'hipblas')")
    assert error.startswith("ModuleNotFoundError: ")
    assert "hipblas" not in own.rocm_sdk("doctor", status=None).stdout


def test_a_package_that_is_not_installed_is_named(own):
    own.remove("*rocm_sdk_core*")
    error = own.evaluate(
        "result = raised(rocm_sdk.initialize_process, preload_shortnames=['hipblas'])"
    )
    assert error.startswith("ModuleNotFoundError: ")
    assert "rocm-sdk-core, which is not installed" in error


@pytest.mark.parametrize("wanted", ["'6.4.*'", "__import__('re').compile('6.4')"])
def test_a_mismatch_is_refused_before_anything_loads(installed, wanted):
    code = f"""
options = dict(check_version={wanted}, fail_on_version_mismatch=True)
error = raised(rocm_sdk.initialize_process, preload_shortnames=["amdhip64"], **options)
result = error, mapped("hip")
"""
    error, files = installed.evaluate(code)
    assert error.startswith(
        "RuntimeError: The program was compiled against a ROCm version matching"
    )
    assert "'6.4" in error
    assert files == []


def test_a_mismatched_core_fails_the_version_check(own):
    own.relabel("rocm_sdk_core", "6.4.3")
    options = f"check_version='{VERSION}', fail_on_version_mismatch=True"
    error = own.evaluate(f"result = raised(rocm_sdk.initialize_process, {options})")
    assert error.startswith("RuntimeError: ")
    assert "has rocm-sdk-core 6.4.3." in error


def test_a_core_from_another_sdk_of_the_same_version_gets_one_warning(own, sdk):
    own.relabel("rocm_sdk_core", f"{VERSION}+pw00000000")
    code = "result = [warned(rocm_sdk.preload_libraries, n) for n in ('amdhip64', 'amd_comgr')]"
    (said,), again = own.evaluate(code)
    assert f"pip install rocm-sdk-core=={sdk.report['version']}" in said
    assert again == []


def test_the_newest_soname_is_picked_whatever_lies_beside_it(own):
    lib = own.core / "lib"
    write(lib, {"libamdhip64.so.1.debug": "debug information"})
    (lib / "libamdhip64.so").symlink_to("gone")
    assert (lib / "libamdhip64.so.6").is_file()
    code = "rocm_sdk.preload_libraries('amdhip64'); result = mapped('libamdhip64')"
    assert own.evaluate(code) == [f"{lib}/libamdhip64.so.7"]


def test_a_bare_string_is_a_name_not_its_letters(installed):
    code = (
        "rocm_sdk.initialize_process(preload_shortnames='rccl'); result = list(rocm_sdk._ALL_CDLLS)"
    )
    assert installed.evaluate(code) == ["rccl"]


def test_an_unversioned_name_opens_the_copy_that_is_loaded(installed):
    code = """
rocm_sdk.preload_libraries("rocm_smi64", "rccl")
smi, rccl = rocm_sdk._ALL_CDLLS.values()
result = smi.rocm_smi64(), rccl.opened(), smi.rocm_smi64()
"""
    assert installed.evaluate(code) == [1, 2, 3]
