"""`rocm-sdk test`: programs build against the wheels with hipcc, as torch does, and with CMake."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import _LIBRARIES, _devel, _registry
from ._child import Outcome, run_child, run_program

_OTHER_ROCM = ("ROCM_PATH", "ROCM_HOME", "HIP_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH")
_AMD_NAMED = ("clang", "clang++", "clang-cl", "clang-cpp", "lld")
_KERNEL = """\
#include <hip/hip_runtime.h>
__global__ void wave(float *x) { x[threadIdx.x] = sinf(x[threadIdx.x]); }
int main() { hipLaunchKernelGGL(wave, 1, 1, 0, 0, nullptr); }
"""
# Generating a target that uses the package's proves that the folders which they name exist.
_PROJECT = """\
cmake_minimum_required(VERSION 3.21)
project(probe C CXX)
if(PACKAGE STREQUAL "hip-lang")
  enable_language(HIP)
  return()
endif()
find_package(${PACKAGE} CONFIG REQUIRED)
get_directory_property(targets IMPORTED_TARGETS)
add_library(probe STATIC probe.cpp)
foreach(target IN LISTS targets)
  get_target_property(type ${target} TYPE)
  if(NOT type MATCHES "EXECUTABLE|MODULE")
    target_link_libraries(probe PRIVATE ${target})
  endif()
endforeach()
"""
_CONFIG = re.compile(r"(.+?)(?:-config|Config)\.cmake")


def compiler_outcomes(core: Path, timeout: float) -> Iterator[Outcome]:
    programs = core / "lib/llvm/bin"
    if shipped := [name for name in _AMD_NAMED if (programs / name).is_file()]:
        lacking = [f"amd{name}" for name in shipped if not (programs / f"amd{name}").is_file()]
        yield "the compiler has AMD's names", ", ".join(f"{name} is missing" for name in lacking)
    if not (shipped and (core / "bin/hipcc").is_file() and (core / "include/hip").is_dir()):
        return
    if not shutil.which("c++"):
        yield "hipcc compiles a kernel (it needs the system's C++ compiler)", None
        return
    with tempfile.TemporaryDirectory() as name:
        folder, has_devel = Path(name), bool(_devel.devel_package())
        (folder / "kernel.hip").write_text(_KERNEL)
        words = [f"--offload-arch={_target()}", f"{folder}/kernel.hip", "-o", f"{folder}/kernel.o"]
        failure, _ = run_program(
            "bin/hipcc", words if has_devel else [*words, "-c"], timeout, _env()
        )
        yield "hipcc compiles a kernel", failure
        if has_devel:
            failure = _missing_header(core) or _extension_failure(core, folder, words, timeout)
            yield "an extension builds with core as ROCM_HOME, as torch's do", failure


def _missing_header(core: Path) -> str:
    try:
        root = _devel.get_devel_root()
    except (ImportError, OSError):
        return "the devel root is not assembled"
    paths = (core / path.relative_to(root) for path in sorted(root.glob("include/*")))
    return next((f"{path} is missing" for path in paths if not path.exists()), "")


def _extension_failure(core: Path, folder: Path, words: list[str], timeout: float) -> str:
    compiling = [f"{core}/bin/hipcc", "-c", "-fPIC", f"-I{core}/include", *words]
    linking = ["c++", "-shared", f"{folder}/kernel.o", f"-L{core}/lib", "-lamdhip64"]
    linking += ["-Wl,--no-undefined", "-o", f"{folder}/kernel.so"]
    return run_child(compiling, timeout, _env())[0] or run_child(linking, timeout, _env())[0]


def cmake_outcomes(root: Path, libraries: dict[str, str], timeout: float) -> Iterator[Outcome]:
    packages = _packages(root)
    if packages and not (shutil.which("cmake") and shutil.which("c++")):
        yield "find_package (it needs cmake and the system's C++ compiler)", None
        return
    absent = [row[2].partition(".so")[0] for n, row in _LIBRARIES.items() if n not in libraries]
    with tempfile.TemporaryDirectory() as name:
        Path(name, "CMakeLists.txt").write_text(_PROJECT)
        Path(name, "probe.cpp").touch()
        # One build folder, so that the compilers are examined once.
        command = ["cmake", "-S", name, "-B", f"{name}/build", "-Wno-dev", "-U*_DIR"]
        command += [f"-DGPU_TARGETS={_target()}", f"-DCMAKE_HIP_ARCHITECTURES={_target()}"]
        command += [f"-DCMAKE_HIP_COMPILER={root}/lib/llvm/bin/clang++"]
        for package in packages:
            if any(stem.lower() == f"lib{package.lower()}" for stem in absent):
                yield f"find_package({package}) (its library's wheel is not installed)", None
                continue
            if package == "hip-lang" and not (root / "lib/llvm/bin/clang++").is_file():
                yield "find_package(hip-lang) (the wheels have no clang)", None
                continue
            runs = (
                [*command, f"-DPACKAGE={package}", f"-DCMAKE_PREFIX_PATH={prefix}"]
                for prefix in (root, root / "lib/cmake")
            )
            # CMake's HIP language runs clang itself, and an old one finds HIP in no other way.
            # An old CMake passes no -DCMAKE_PREFIX_PATH on to its test of that compiler.
            names = ("ROCM_PATH", "CMAKE_PREFIX_PATH") if package == "hip-lang" else ()
            env = _env() | dict.fromkeys(names, str(root))
            failures = (run_child(run, timeout, env)[0] for run in runs)
            yield f"find_package({package})", next(filter(None, failures), "")


def _packages(root: Path) -> list[str]:
    files = [file for top in ("lib", "share") for file in root.glob(f"{top}/cmake/*/*.cmake")]
    return sorted(
        {
            match[1]
            for file in files
            if (match := _CONFIG.fullmatch(file.name))
            and file.parent.name.lower().startswith(match[1].lower())
        }
    )


def _target() -> str:
    return next(iter(_registry.TARGETS), "gfx90a")


def _env() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OTHER_ROCM}
