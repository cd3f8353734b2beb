import json

import pytest

from prodwheels.scan import scan_library
from support.building import write
from support.toolchains import cuda_toolchain, rocm_toolchain
from support.tools import REPO, need, run

MODULES = REPO / "cmake"
KERNEL = """
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void double_it(float *values) { values[0] *= 2; }
"""


def configure(folder, languages, body, env=None, status=0):
    head = f"cmake_minimum_required(VERSION 3.26)\nproject(sample LANGUAGES {languages})\n"
    (folder / "CMakeLists.txt").write_text(head + body)
    return run(
        *(need("cmake"), "-S", folder, "-B", folder / "out", "-GNinja"),
        f"-DCMAKE_MAKE_PROGRAM={need('ninja')}",
        f"-DCMAKE_MODULE_PATH={MODULES}",
        env=env,
        status=status,
    )


def kernel_library(folder, languages, file, targets, env):
    (folder / file).write_text(KERNEL)
    body = f"include(ProdwheelsTargets)\nadd_library(kernel SHARED {file})\n"
    configure(folder, languages, body + f'prodwheels_gpu_targets(kernel "{targets}")', env)
    run(need("cmake"), "--build", folder / "out", env=env)
    return set(scan_library(folder / "out/libkernel.so").binaries[0].code_objects)


def test_a_gfx_list_reaches_the_binary(tmp_path):
    rocm = rocm_toolchain()
    env = {**rocm.env, "CXX": rocm.compiler}
    code = kernel_library(tmp_path, "CXX", "kernel.cpp", "GFX90a:xnack-, gfx1030 sm_90", env)
    assert code == {"gfx90a:xnack-", "gfx1030"}


def test_an_sm_list_reaches_the_binary(tmp_path):
    env = cuda_toolchain(tmp_path).env
    code = kernel_library(tmp_path, "CUDA", "kernel.cu", "8.0;sm_90a+PTX gfx90a", env)
    assert code == {"sm_80", "sm_90a", "compute_90a"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [("", "No GPU targets"), ("gxf90a", "not a GPU target"), ("gfx90a", "Set CXX to hipcc")],
)
def test_a_list_that_cannot_be_applied_is_refused(tmp_path, arguments, said):
    body = "include(ProdwheelsTargets)\nadd_library(k INTERFACE)\n"
    result = configure(tmp_path, "NONE", f"{body}prodwheels_gpu_targets(k {arguments})", status=1)
    assert said in " ".join(result.stderr.split())


def test_cache_values_reach_a_project_that_forwards_nothing(tmp_path):
    awkward = 'a;b "quoted" ${CMAKE_VERSION} ]] \\n é'
    (tmp_path / "late.cmake").write_text("add_compile_definitions(INCLUDED)\n")
    (tmp_path / "own.cmake").write_text("set(FROM_OWN_TOOLCHAIN chained)\n")
    values = {
        "KINETO_BACKEND": awkward,
        "WITH_TRACER": "ON",
        "PRODWHEELS_FINAL_CXX_FLAGS": "-O0",
        "PRODWHEELS_INCLUDES": str(tmp_path / "late.cmake"),
    }
    (tmp_path / "a.cpp").write_text(
        "#if defined(__OPTIMIZE__) || !defined(INCLUDED)\n#error the values were lost\n#endif\n"
    )
    body = """
        option(WITH_TRACER "" OFF)
        set(KINETO_BACKEND cpu CACHE STRING "")
        file(WRITE ${CMAKE_BINARY_DIR}/seen
             "${WITH_TRACER}|${KINETO_BACKEND}|${FROM_OWN_TOOLCHAIN}")
        add_library(a a.cpp)
        target_compile_options(a PRIVATE -O2)
    """
    env = loading(tmp_path, **values) | {"PRODWHEELS_CHAINED_TOOLCHAIN": tmp_path / "own.cmake"}
    configure(tmp_path, "CXX", body, env)
    run(need("cmake"), "--build", tmp_path / "out")
    assert (tmp_path / "out/seen").read_text() == f"ON|{awkward}|chained"


def loading(folder, **values):
    (folder / "values.json").write_text(json.dumps(values, default=str))
    return {
        "CMAKE_TOOLCHAIN_FILE": MODULES / "ProdwheelsToolchain.cmake",
        "PRODWHEELS_CACHE_FILE": folder / "values.json",
    }


def test_hips_own_package_file_does_not_displace_the_caches_wrapper(tmp_path):
    rocm, wrapper = rocm_toolchain(), tmp_path / "cached/hipcc"
    write(tmp_path, {"cached/hipcc": f'#!/bin/sh\nexec "{rocm.compiler}" "$@"', "k.hip": KERNEL})
    wrapper.chmod(0o755)
    find_hip = next(rocm.prefix.glob("lib*/**/cmake/hip/FindHIP.cmake"))
    # In the order that torch has them.
    body = f"""
        list(APPEND CMAKE_MODULE_PATH {find_hip.parent})
        set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
        find_package(HIP MODULE REQUIRED)
        find_package(hip CONFIG REQUIRED)
        set_source_files_properties(k.hip PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
        hip_add_library(k k.hip)
    """
    env = {**rocm.env, **loading(tmp_path, HIP_HIPCC_EXECUTABLE=wrapper)}
    configure(tmp_path, "CXX", body, env)
    (script,) = tmp_path.glob("out/**/k_generated_k.hip.o.cmake")
    assert f'set(HIP_HIPCC_EXECUTABLE "{wrapper}")' in script.read_text()


CLANG_WITH = """set(USE_OPENMP ON)
set(OpenMP_CXX_FLAGS -fopenmp=libomp CACHE STRING "")
set(OpenMP_libomp_LIBRARY /lib/{} CACHE FILEPATH "")"""


@pytest.mark.parametrize(
    ("upstream", "said"),
    [
        ("", None),
        ("set(USE_FLASH_ATTENTION OFF)", None),
        ("set(USE_KINETO OFF)", "torch turned off USE_KINETO"),
        ('set(LIBKINETO_NOCUPTI ON CACHE STRING "")', "torch found no CUPTI"),
        (CLANG_WITH.format("libomp.so.5"), None),
        (CLANG_WITH.format("libgomp.so.1"), "torch would link"),
    ],
)
def test_a_switch_that_torch_drops_stops_the_configuration(tmp_path, upstream, said):
    env = loading(tmp_path, PRODWHEELS_INCLUDES=REPO / "recipes/torch/switches.cmake")
    env |= {"USE_CUDA": "ON", "USE_KINETO": "ON", "USE_FLASH_ATTENTION": "OFF"}
    body = f'option(USE_CUDA "" ON)\noption(USE_KINETO "" ON)\n{upstream}'
    result = configure(tmp_path, "NONE", body, env, status=1 if said else 0)
    assert said in result.stderr if said else not result.stderr
    # Once the cause is mended, the same build folder must do.
    configure(tmp_path, "NONE", body.removesuffix(upstream), env)


def test_a_file_that_clashes_with_the_precompiled_header_compiles_without_it(tmp_path):
    (tmp_path / "cmake_pch.hxx").write_text("int name;\n")
    (tmp_path / "clashes.cpp").write_text("void name() {}\n")
    (tmp_path / "broken.cpp").write_text("int a = really_wrong;\n")
    command = ("sh", REPO / "recipes/torch/with-pch-fallback.sh", need("g++"), "-Winvalid-pch")
    command += ("-include", tmp_path / "cmake_pch.hxx", "-c")
    assert run(*command, "clashes.cpp", cwd=tmp_path).stderr == ""
    assert (tmp_path / "clashes.o").exists()
    assert "really_wrong" in run(*command, "broken.cpp", cwd=tmp_path, status=1).stderr
