"""With only the wheels: hipcc, CMake, torch's extensions, rocm-smi and libraries' data all work."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from prodwheels.sdk import prefix_fingerprint
from prodwheels.toolchain.rocm import find_rocm
from sdk.kit import Sdk, program, sdk_arguments, versioned, write
from support.native import compile_library
from support.repairing import adder, contents
from support.toolchains import rocm_toolchain
from support.tools import need, prodwheels_json, run

LIB = f"lib/{os.uname().machine}-linux-gnu"

_HIPCC_PACKAGE = "Package: hipcc\nStatus: install ok installed\nDepends: clang-22\n"
_LOOKS_FOR_DATA = """
#include <stdlib.h>
const char *{function}(void) {{
    const char *given = getenv("{variable}");
    return given ? given : "{path}";
}}
"""
_ROCM_SMI = f"""#!/usr/bin/env python3
import ctypes, os
path = os.path.dirname(os.path.realpath(__file__)) + "/../../{LIB}/librocm_smi64.so.7.0.0"
print(ctypes.CDLL(path).rocm_smi64() if os.path.isfile(path) else "Unable to find the library")
"""
_AMDSMI = """
import ctypes, os
print(ctypes.CDLL(os.path.dirname(__file__) + "/libamd_smi.so").amd_smi())
"""
_CONFIG = """
get_filename_component(real "${{CMAKE_CURRENT_LIST_FILE}}" REALPATH)
get_filename_component(_IMPORT_PREFIX "${{real}}/../../../../.." ABSOLUTE)
if(NOT EXISTS "${{_IMPORT_PREFIX}}/{library}")
  message(FATAL_ERROR "no library under ${{_IMPORT_PREFIX}}")
endif()
add_library({name} SHARED IMPORTED)
set_target_properties({name} PROPERTIES
  IMPORTED_LOCATION "${{_IMPORT_PREFIX}}/{library}"
  INTERFACE_INCLUDE_DIRECTORIES "${{_IMPORT_PREFIX}}/include;/usr/include/kernelif")
# Faults of the package itself, as ROCm 7.2's rocm_smi, hipsolver and origami have them.
set_property(TARGET {name} APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${{_IMPORT_PREFIX}}/gone")
list(APPEND _cmake_import_check_files_for_all "${{_IMPORT_PREFIX}}/{library}" )
list(APPEND _cmake_import_check_files_for_all "${{_IMPORT_PREFIX}}/lib/libfortran.so" )
foreach(file IN LISTS _cmake_import_check_files_for_all)
  file(SIZE "${{file}}" size)
endforeach()
add_library(roc::{name} INTERFACE IMPORTED)
if(NOT TARGET {name}::{name})
  message(FATAL_ERROR "a target is missing")
endif()
"""
_BY_NAME = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) {
    printf("%s %s", strrchr(words[0], '/') + 1, getenv("HIP_CLANG_PATH"));
}
"""
_RUNS = """
#include <stdlib.h>
#include <unistd.h>
int main(int count, char **words) {{
    setenv("PATH", "{path}", 1);
    return execv(words[0] = "{program}", words);
}}
"""
_WHERE = """
rocm_sdk.preload_libraries("miopen", "amd_comgr")
functions = [getattr(ctypes.CDLL(None), name) for name in ("databases", "names", "headers")]
for function in functions:
    function.restype = ctypes.c_char_p
result = [os.path.realpath(function().decode()) for function in functions]
"""


def looks_for_data(path, function, variable, data, **options):
    source = _LOOKS_FOR_DATA.format(function=function, variable=variable, path=data)
    return compile_library(path, source, **options)


def outcomes(environment, status=0, **options):
    """By the check's name: `passed`, `FAILED` or `not tested`."""
    lines = environment.rocm_sdk("test", status=status, **options).stdout.splitlines()[:-1]
    return {line[12:].partition(": ")[0]: line[:10].strip() for line in lines}


@pytest.fixture(scope="module")
def usr(tmp_path_factory):
    """A distribution's ROCm, whose files name one another by its folders."""
    usr = tmp_path_factory.mktemp("system") / "usr"
    ids = ("AMDGPU_ASIC_ID_TABLE_PATHS", "/usr/share/libdrm/amdgpu.ids")
    drm = looks_for_data(usr / LIB / "libdrm_amdgpu.so.1", "names", *ids)
    databases = ("MIOPEN_SYSTEM_DB_PATH", "/usr/share/miopen/db")
    versioned(looks_for_data(usr / LIB / "libMIOpen.so.1", "databases", *databases, needs=[drm]))
    headers = ("LLVM_PATH", "/usr/include/clang/")
    looks_for_data(usr / LIB / "libamd_comgr.so.3", "headers", *headers)
    versioned(adder(usr / LIB / "librocm_smi64.so.7", 64))
    smi = adder(usr / LIB / "libamd_smi.so.26", 26)
    write(usr, {"libexec/rocm_smi/rocm_smi.py": _ROCM_SMI}, 0o755)
    files = {
        "share/amd_smi/amdsmi/__init__.py": _AMDSMI,
        "share/amd_smi/amdsmi/libamd_smi.so": smi.read_bytes(),
        "share/libdrm/amdgpu.ids": "",
        "share/miopen/db/gfx942130.db.txt": "",
        "include/miopen/miopen.h": "#include <kernelif/calls.h>\n",
        "include/kernelif/calls.h": "",
        "lib/llvm-22/lib/clang/22/include/stddef.h": "",
        "../var/lib/dpkg/status": _HIPCC_PACKAGE,
    }
    for name, library in (("miopen", "libMIOpen.so.1"), ("rocm_smi", "librocm_smi64.so.7")):
        config = _CONFIG.format(name=name, library=f"{LIB}/{library}.0.0")
        files[f"{LIB}/cmake/{name}/{name}-config.cmake"] = config
    write(usr, files)
    (usr / "bin").mkdir()
    (usr / "bin/rocm-smi").symlink_to("../libexec/rocm_smi/rocm_smi.py")
    return usr


@pytest.fixture(scope="module")
def made(usr, tmp_path_factory):
    return Sdk.make(usr, tmp_path_factory.mktemp("wheels"))


@pytest.fixture(scope="module")
def installed(made, tmp_path_factory):
    return made.install(tmp_path_factory.mktemp("venv"), "rocm[libraries,devel,device]")


@pytest.fixture
def with_cmake():
    return {"PATH": f"{Path(need('cmake')).parent}:{os.environ['PATH']}"}


def test_the_set_passes_check_and_its_own_test(made, own, with_cmake):
    assert prodwheels_json("check", made.folder)["findings"] == []
    found = outcomes(own, env=with_cmake)
    assert set(found.values()) == {"passed"}
    assert {"find_package(miopen)", "find_package(rocm_smi)"} <= found.keys()
    assert {"miopen finds its data", "bin/rocm-smi finds its library"} <= found.keys()


def test_the_test_fails_for_files_that_still_name_the_distributions_folders(own, usr, with_cmake):
    compile_library(own.site / "_rocm_sdk_libraries/lib/librocm_locate_MIOpen.so")
    write(own.core, {"libexec/rocm_smi/rocm_smi.py": _ROCM_SMI}, 0o755)
    cmake = own.site / "rocm_sdk_devel/files/lib/cmake"
    shutil.copytree(usr / LIB / "cmake/miopen", cmake / "miopen", dirs_exist_ok=True)
    found = outcomes(own, status=1, env=with_cmake)
    assert {name for name, outcome in found.items() if outcome != "passed"} == {
        "miopen finds its data",
        "bin/rocm-smi finds its library",
        "find_package(miopen)",
    }


def test_libraries_find_their_data_unless_the_user_names_other(installed, tmp_path):
    databases = installed.site / "_rocm_sdk_libraries/share/miopen/db"
    folders = (databases, installed.core / "share/libdrm", installed.core / "lib/llvm")
    assert installed.evaluate(_WHERE) == list(map(str, folders))
    assert os.listdir(databases) == ["gfx942130.db.txt"]
    assert os.listdir(installed.core / "share/libdrm") == ["amdgpu.ids"]
    assert installed.evaluate(_WHERE, MIOPEN_SYSTEM_DB_PATH=tmp_path)[0] == str(tmp_path)


def test_a_program_linked_as_torch_links_finds_headers_library_and_data(installed, tmp_path):
    source = "#include <miopen/miopen.h>\n#include <stdio.h>\nconst char *databases(void);\n"
    source += "int main(void) { puts(databases()); }"
    libraries = installed.site / "_rocm_sdk_libraries"
    flags = (f"-I{installed.core}/include", f"-L{installed.core}/lib", "-lMIOpen")
    program(tmp_path / "user", source, *flags, f"-Wl,-rpath,{libraries}/lib")
    assert Path(run(tmp_path / "user").stdout.strip()).samefile(libraries / "share/miopen/db")
    assert not installed.devel.exists()


def test_scripts_find_their_libraries(installed):
    assert installed.script("rocm-smi").stdout == "64\n"
    env = {"PYTHONPATH": installed.core / "share/amd_smi"}
    assert run(installed.python, "-Bc", "import amdsmi", env=env).stdout == "26\n"


def test_the_root_makes_a_working_sdk_again(own, made, tmp_path):
    again = Sdk.make(Path(own.rocm_sdk("path", "--root").stdout.strip()), tmp_path / "wheels")
    assert again.report["libraries"] == made.report["libraries"]
    environment = again.install(tmp_path / "again", "rocm[libraries,devel,device]")
    assert environment.evaluate(_WHERE)[0].startswith(str(environment.site))


def test_a_part_of_the_root_loads_without_the_data_that_it_located(own, tmp_path):
    root = Path(own.rocm_sdk("path", "--root").stdout.strip())
    part = Sdk.make(root, tmp_path / "wheels", "--only", "amd_comgr", "--no-devel")
    assert not [name for name in contents(part.wheel("rocm-sdk-core")) if "locate" in name]
    assert set(outcomes(part.install(tmp_path / "part", "rocm")).values()) <= {
        "passed",
        "not tested",
    }


def test_only_leaves_out_the_cmake_packages_of_other_libraries(usr, tmp_path):
    environment = Sdk.make(usr, tmp_path / "wheels", "--only", "rocm_smi64").install(
        tmp_path / "venv", "rocm[devel]"
    )
    assert os.listdir(environment.rocm_sdk("path", "--cmake").stdout.strip()) == ["rocm_smi"]


def test_a_package_with_a_prefix_of_its_own_ships_unchanged(tmp_path):
    adder(tmp_path / "rocm/lib/libamdhip64.so.7", 1)
    exports = "lib/llvm/lib/cmake/llvm/LLVMExports.cmake"
    text = 'list(APPEND _cmake_import_check_files_for_LTO "${_IMPORT_PREFIX}/lib/libLTO.a" )\n'
    write(tmp_path / "rocm", {exports: text, "lib/llvm/lib/libLTO.a": ""})
    devel = Sdk.make(tmp_path / "rocm", tmp_path / "wheels").wheel("rocm-sdk-devel")
    assert contents(devel)[f"rocm_sdk_devel/files/{exports}"].decode() == text


def test_a_package_that_forgets_hip_finds_it_and_one_that_lacks_a_file_goes(tmp_path, with_cmake):
    adder(tmp_path / "rocm/lib/libamdhip64.so.7", 1)
    include = 'include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")\n'
    files = {
        "hip/hip-config.cmake": "add_library(hip::host INTERFACE IMPORTED)",
        "forgets/forgets-config.cmake": include,
        "forgets/targets.cmake": "add_library(roc::forgets INTERFACE IMPORTED)\n"
        'set_target_properties(roc::forgets PROPERTIES INTERFACE_LINK_LIBRARIES "m;hip::host")',
        "lacks/lacks-config.cmake": include,
        "may/may-config.cmake": f"if(NO)\n{include}endif()\n{include[:-2]} OPTIONAL)",
    }
    write(tmp_path / "rocm/lib/cmake", files)
    made = Sdk.make(tmp_path / "rocm", tmp_path / "wheels")
    assert [text for text in made.report["warnings"] if "CMake" in text] == [
        "the CMake package lib/cmake/lacks is left out: it has no targets.cmake"
    ]
    installed = made.install(tmp_path / "venv", "rocm[devel]")
    found = outcomes(installed, env=with_cmake)
    assert {name: outcome for name, outcome in found.items() if "find_package" in name} == {
        f"find_package({name})": "passed" for name in ("forgets", "hip", "may")
    }
    # With the root on no search path, the machine's own HIP must not be taken.
    project = "cmake_minimum_required(VERSION 3.21)\nproject(user C)\nfind_package(forgets)\n"
    write(tmp_path, {"CMakeLists.txt": project + 'message("${hip_DIR}")'})
    folder = f"-Dforgets_DIR={installed.devel}/lib/cmake/forgets"
    said = run(need("cmake"), "-S", tmp_path, "-B", tmp_path / "build", folder).stderr
    assert Path(said.strip()).samefile(installed.devel / "lib/cmake/hip")


def test_a_package_that_sets_its_prefix_outright_gets_the_roots(usr, tmp_path):
    usr = shutil.copytree(usr.parent, tmp_path / "system", symlinks=True) / "usr"
    values = {"_IMPORT": "/usr", "BITCODE": "/usr/lib/llvm-22/lib/clang/22", "OTHER": "/usr/other"}
    values["JOINED"] = "/usr/"
    text = "".join(
        f'set({name}_PREFIX "{path}")\nmessage("${{{name}_PREFIX}}")\n'
        for name, path in values.items()
    )
    write(usr, {f"{LIB}/cmake/hip/hip-config.cmake": text})
    installed = Sdk.make(usr, tmp_path / "wheels").install(tmp_path / "venv", "rocm[devel]")
    folder = installed.rocm_sdk("path", "--cmake").stdout.strip()
    said = run(need("cmake"), "-P", f"{folder}/hip/hip-config.cmake").stderr
    root = installed.devel
    expected = [str(root), f"{root}/lib/llvm/lib/clang/22", "/usr/other", f"{root}/"]
    assert said.splitlines() == expected


def test_a_package_in_lib_cmake_climbs_to_the_root_by_either_way_in(tmp_path, with_cmake):
    adder(tmp_path / "rocm" / LIB / "libamdhip64.so.7", 1)
    config = '\ufeffget_filename_component(root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)\n'
    files = {
        "hip/hip-config.cmake": config + 'message("${root}")',
        "hip-lang/hip-langConfig.cmake": "",
    }
    write(tmp_path / "rocm/lib/cmake", files)
    installed = Sdk.make(tmp_path / "rocm", tmp_path / "wheels").install(
        tmp_path / "venv", "rocm[devel]"
    )
    found = outcomes(installed, env=with_cmake)
    assert found["find_package(hip-lang) (the wheels have no clang)"] == "not tested"
    for folder in ("lib", LIB):
        said = run(need("cmake"), "-P", installed.devel / folder / "cmake/hip/hip-config.cmake")
        assert said.stderr == f"{installed.devel}\n"


def test_cmake_finds_the_packages_of_amds_layout_unchanged_and_where_they_were(tmp_path):
    adder(tmp_path / "rocm/lib/libamdhip64.so.7", 1)
    folders = {"hip": "lib/cmake/hip", "tool": "lib/tool/cmake"}
    files = {
        f"{at}/{name}-config.cmake": f'message("${{{name}_DIR}}")' for name, at in folders.items()
    }
    write(tmp_path / "rocm", files)
    installed = Sdk.make(tmp_path / "rocm", tmp_path / "out").install(tmp_path / "v", "rocm[devel]")
    root = Path(installed.rocm_sdk("path", "--root").stdout.strip())
    assert {path: (root / path).read_text() for path in files} == files
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(user C)"]
    lines += [f"find_package({name} CONFIG REQUIRED)" for name in folders]
    write(tmp_path, {"user/CMakeLists.txt": "\n".join(lines)})
    said = run(need("cmake"), "user", f"-DCMAKE_PREFIX_PATH={root}", cwd=tmp_path).stderr
    assert said.splitlines() == [str(root / folder) for folder in folders.values()]


def test_data_that_cannot_be_redirected_is_warned_of(usr, tmp_path):
    usr = shutil.copytree(usr.parent, tmp_path / "system", symlinks=True) / "usr"
    looks_for_data(usr / LIB / "librocnew.so.1", "tables", "UNKNOWN", "/usr/share/rocnew/tables")
    looks_for_data(usr / LIB / "librocpci.so.1", "ids", "UNKNOWN", "/usr/share/misc/pci.ids")
    write(usr, {"share/rocnew/tables/one": ""})
    write(tmp_path, {"bin/cc": "#!/bin/sh\nexit 1\n"}, 0o755)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    report = prodwheels_json(*sdk_arguments(usr, tmp_path / "wheels"), env=env)
    new, *others = (text for text in report["warnings"] if "licence" not in text)
    assert new.startswith("librocnew.so.1 names /usr/share/rocnew/tables")
    variables = {text.partition("only where ")[2].split()[0] for text in others}
    assert variables == {"AMDGPU_ASIC_ID_TABLE_PATHS", "LLVM_PATH", "MIOPEN_SYSTEM_DB_PATH"}


def test_the_prefixs_clang_serves_where_there_is_no_cc(usr, tmp_path):
    usr = shutil.copytree(usr.parent, tmp_path / "system", symlinks=True) / "usr"
    gcc = need("gcc")
    program(usr / "lib/llvm-22/bin/clang", _RUNS.format(program=gcc, path=Path(gcc).parent))
    (tmp_path / "bin").mkdir()
    env = {"PATH": f"{tmp_path}/bin"}
    report = prodwheels_json(*sdk_arguments(usr, tmp_path / "wheels"), env=env)
    assert [text for text in report["warnings"] if "licence" not in text] == []
    installed = Sdk(tmp_path / "wheels", report).install(tmp_path / "venv", "rocm[libraries]")
    assert installed.evaluate(_WHERE)[1] == str(installed.core / "share/libdrm")


@pytest.mark.parametrize("make", [os.symlink, shutil.copy])
def test_hipcc_and_hipconfig_get_their_own_names_and_the_wheels_clang(tmp_path, make):
    prefix = tmp_path / "rocm"
    adder(prefix / "lib/libamdhip64.so.7", 1)
    write(prefix, {"lib/llvm/bin/clang++": "#!/bin/sh"}, 0o755)
    program(prefix / "bin/hipcc", _BY_NAME)
    make(prefix / "bin/hipcc", prefix / "bin/hipconfig")
    installed = Sdk.make(prefix, tmp_path / "wheels").install(tmp_path / "venv", "rocm[devel]")
    assert installed.script("hipconfig").stdout == f"hipconfig {installed.devel}/lib/llvm/bin"
    for root in (installed.core, installed.devel):
        for name in ("hipcc", "hipconfig"):
            printed = run(root / "bin" / name, env={"HIP_CLANG_PATH": ""}).stdout
            assert printed == f"{name} {root}/lib/llvm/bin"


def test_the_next_run_clears_what_a_killed_one_left(tmp_path):
    library, output = tmp_path / "rocm/lib/libamdhip64.so.7", tmp_path / "wheels"
    # `sdk` loads each library once it is staged. This one then waits for its parent's end.
    source = "#include <unistd.h>\n__attribute__((constructor)) void start(void) { sleep(20); }"
    compile_library(library, source)
    arguments = map(str, sdk_arguments(tmp_path / "rocm", output))
    with subprocess.Popen([sys.executable, "-m", "prodwheels", *arguments]) as child:
        while child.poll() is None and not list(output.rglob(library.name)):
            time.sleep(0.05)
        child.kill()
    assert os.listdir(output)
    adder(library, 1)
    Sdk.make(tmp_path / "rocm", output)
    assert {path.suffix for path in output.iterdir()} == {".whl"}


def test_the_fingerprint_sees_a_file_replaced_with_its_size_and_date(tmp_path):
    write(tmp_path, {"rocm/lib/libamdhip64.so.7": "old", "new": "new"})
    before, library = prefix_fingerprint(tmp_path / "rocm"), tmp_path / "rocm/lib/libamdhip64.so.7"
    shutil.copystat(library, tmp_path / "new")
    (tmp_path / "new").replace(library)
    assert prefix_fingerprint(tmp_path / "rocm") != before


def test_the_machines_real_rocm_compiles_and_configures_from_its_wheels(tmp_path, with_cmake):
    flags = ("--only", "amdhip64", "rocrand", "--targets", "gfx90a")
    made = Sdk.make(rocm_toolchain().prefix, tmp_path / "wheels", *flags)
    installed = made.install(tmp_path / "venv", "rocm[libraries,devel]")
    said = run(installed.core / "bin/hipconfig", "--hipclangpath").stdout
    assert said.strip() == f"{installed.core}/lib/llvm/bin"
    activated = {"PATH": f"{installed.root}/bin:{os.defpath}"}
    assert find_rocm(None, Path(sys.executable), activated).prefix == installed.devel
    found = outcomes(installed, env=with_cmake)
    assert set(found.values()) == {"passed"}
    assert {"find_package(rocrand)", "hipcc compiles a kernel"} <= found.keys()
    assert "an extension builds with core as ROCM_HOME, as torch's do" in found
