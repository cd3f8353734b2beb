"""A small ROCm prefix, its wheels, and environments that pip has installed them into."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from support.native import compile_library
from support.repairing import adder
from support.tools import fresh_venv, need, pip_install, prodwheels_json, run

VERSION = "7.1.0"
# What each library's function returns: its own digit, and those of all that it links.
HIP, HIPBLAS = 111, 11111

_OPENER = """
#include <dlfcn.h>
int opened(void) {{
    void *handle = dlopen("{name}", RTLD_NOW);
    return handle ? ((int (*)(void))dlsym(handle, "{function}"))() : -1;
}}
"""
_CLANG = """
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) { printf("%s\\n%s\\n", words[0], realpath("/proc/self/exe", 0)); }
"""
_ROCMINFO = """
#include <stdio.h>
int hsa_runtime64(void);
int main(void) { printf("%d\\n", hsa_runtime64()); }
"""
_HIPCONFIG = """#!/bin/sh
case "$1" in
--rocmpath) echo "$ROCM_PATH" ;;
--version) echo 7.1.0 ;;
*) exec "$@" ;;
esac
"""
_PRELUDE = """
import ctypes, json, os, sys, warnings
import rocm_sdk
def mapped(part):
    files = {line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")}
    return sorted(file for file in files if part in os.path.basename(file))
def is_global(symbol):
    return hasattr(ctypes.CDLL(None), symbol)
def raised(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""
def warned(function, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments, **options)
    return [f"{one.category.__name__}: {one.message}" for one in caught]
"""


def write(folder, files, mode=0o644):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)


def program(path, source, *flags):
    write(path.parent, {"main.c": source})
    run(need("gcc"), "-o", path, path.parent / "main.c", *flags)
    (path.parent / "main.c").unlink()


def versioned(path):
    """Lay a library out as `make install` does: libx.so -> libx.so.1 -> libx.so.1.0.0."""
    real = path.rename(f"{path}.0.0")
    path.symlink_to(real.name)
    path.with_name(path.name.partition(".so")[0] + ".so").symlink_to(path.name)
    return path


def make_prefix(folder):
    prefix, lib = folder / "rocm", folder / "rocm/lib"
    drm = adder(folder / "system/libkernelif.so.2", 1)
    # For a name that a library needs, ld passes over a file that does not link libc.
    flags = [f"-Wl,-rpath,{drm.parent},--no-as-needed", "-lc"]
    hsa = versioned(adder(lib / "libhsa-runtime64.so.1", 10, drm, flags=flags))
    comgr = versioned(adder(lib / "libamd_comgr.so.3", 3))
    source = _OPENER.format(name=comgr.name, function="amd_comgr")
    source += "int hsa_runtime64(void); int amdhip64(void) { return 100 + hsa_runtime64(); }"
    hip = versioned(compile_library(lib / "libamdhip64.so.7", source, needs=[hsa]))
    rocblas = versioned(adder(lib / "librocblas.so.5", 1000, hip))
    versioned(adder(lib / "libhipblas.so.3", 10000, rocblas))
    adder(lib / "libMIOpen.so.1", 7)
    adder(lib / "librocprof-sys.so.1", 8, hip)
    counter = "int rocm_smi64(void) { static int calls; return ++calls; }"
    versioned(compile_library(lib / "librocm_smi64.so.1", counter))
    source = _OPENER.format(name="librocm_smi64.so", function="rocm_smi64")
    compile_library(lib / "librccl.so.1", source)

    # What a glob for libamdhip64.so* would find first, or as well.
    adder(lib / "libamdhip64.so.6", 6)
    (lib / "libamdhip64.so.5").symlink_to("gone")
    run(need("objcopy"), "--only-keep-debug", hip, lib / "libamdhip64.so.7.debug")

    program(prefix / "bin/rocminfo", _ROCMINFO, hsa)
    program(lib / "llvm/bin/clang-20", _CLANG)
    for name in ("clang++", "amdclang++"):
        (lib / "llvm/bin" / name).symlink_to("clang-20")
    scripts = {"bin/hipconfig": _HIPCONFIG, "bin/rocprof-sys-run": "#!/bin/sh\necho profiling\n"}
    write(prefix, scripts, 0o755)
    names = (
        "include/hip/hip_runtime.h",
        "include/rocblas/rocblas.h",
        "lib/librocshmem.a",
        "lib/librocshmem_device_gfx90a.bc",
        "lib/librocshmem_device_gfx942.bc",
        "lib/rocblas/library/TensileLibrary_gfx90a.dat",
        "lib/rocblas/library/TensileLibrary_gfx942.dat",
        "lib/rocblas/library/TensileManifest.txt",
        "share/amd_smi/setup.cfg",
        "share/doc/hip/LICENSE.txt",
        "share/man/man1/hipcc.1",
    )
    write(prefix, {name: f"// {name}\n" for name in names})
    write(prefix, {"lib/cmake/hip/hip-config.cmake": "add_library(hip::host INTERFACE IMPORTED)\n"})
    return prefix


def sdk_arguments(prefix, output, version=VERSION):
    return ("sdk", "--prefix", prefix, "--sdk-version", version, "--output-dir", output)


@dataclass(frozen=True)
class Sdk:
    folder: Path
    report: dict

    @classmethod
    def make(cls, prefix, output, *flags, version=VERSION):
        return cls(output, prodwheels_json(*sdk_arguments(prefix, output, version), *flags))

    @property
    def names(self):
        return {path.name.partition("-")[0].replace("_", "-") for path in self.folder.iterdir()}

    def wheel(self, name):
        (path,) = self.folder.glob(f"{name.replace('-', '_')}-*.whl")
        return path

    def install(self, venv, *requirements, installer="pip"):
        python, wanted = (
            fresh_venv(venv),
            ("--no-index", "--find-links", self.folder, *requirements),
        )
        if installer == "pip":
            pip_install(python, *wanted)
        else:
            run(need("uv"), "pip", "install", "--no-cache", "-p", python, *wanted)
        return Environment(venv)


@dataclass(frozen=True)
class Environment:
    root: Path

    @property
    def python(self):
        return self.root / "bin/python"

    @property
    def site(self):
        return self.root / "lib/python{}.{}/site-packages".format(*sys.version_info)

    @property
    def core(self):
        return self.site / "_rocm_sdk_core"

    @property
    def devel(self):
        return self.site / "_rocm_sdk_devel"

    def copy(self, root):
        """Far cheaper than running pip again."""
        return Environment(Path(shutil.copytree(self.root, root, symlinks=True)))

    def evaluate(self, code, **env):
        """Run code that sets `result` in a child, in which a warning is an error."""
        source = f"{_PRELUDE}\n{code}\nprint(json.dumps(result, default=str))"
        return json.loads(run(self.python, "-I", "-W", "error", "-c", source, env=env).stdout)

    def script(self, name, *arguments, **options):
        """Run a console script. In a copy, its first line would name the original's Python."""
        return run(self.python, "-I", self.root / "bin" / name, *arguments, **options)

    def rocm_sdk(self, *arguments, **options):
        return self.script("rocm-sdk", *arguments, **options)

    def relabel(self, distribution, version):
        """Make an installed wheel pass for another version's."""
        (info,) = self.site.glob(f"{distribution}-*.dist-info")
        info.rename(self.site / f"{distribution}-{version}.dist-info")

    def remove(self, *patterns):
        for pattern in patterns:
            for folder in list(self.site.glob(pattern)):
                shutil.rmtree(folder)
