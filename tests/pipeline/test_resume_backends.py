"""What setuptools, CMake and the GPU compilers read outside the checkout is an input too."""

import zipfile

import pytest

from prodwheels.pipeline.traces import read_traces
from support.building import CMAKE_PROJECT, Sample, write
from support.resuming import overwrite
from support.toolchains import rocm_toolchain
from support.tools import need, run


def marks_in(sample):
    (wheel,) = sample.out.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        data = b"".join(map(archive.read, archive.namelist()))
    return {mark for mark in ("OLD", "NEW") if f"<{mark}>".encode() in data}


def test_setuptools_sees_a_header_that_only_setup_py_leads_to(tmp_path):
    sample, header = Sample(tmp_path), tmp_path / "my headers/mark.h"
    extension = f"Extension('libx', ['x.c'], include_dirs=[{str(header.parent)!r}])"
    files = {
        "recipe.toml": 'schema = 1\nname = "sample"\nsource.path = "{recipe_dir}/project"',
        "project/pyproject.toml": '[project]\nname = "sample"\nversion = "1.0"',
        "project/setup.py": f"from setuptools import *\nsetup(ext_modules=[{extension}])",
        "project/x.c": "#include <mark.h>\nconst char *mark = MARK;",
    }
    write(tmp_path / "recipe", files)
    for mark in ("OLD", "NEW"):
        overwrite(header, f'#define MARK "<{mark}>"'.encode())
        sample.build()
        assert marks_in(sample) == {mark}


def test_cmake_sees_a_file_that_the_users_toolchain_file_includes(tmp_path):
    sample, flags = Sample(tmp_path).write(), tmp_path / "flags.cmake"
    write(tmp_path, {"toolchain.cmake": f'include("{flags}")'})
    write(sample.project, {"first.c": "#define S(x) #x\n#define T(x) S(<x>)\nchar m[] = T(MARK);"})
    sample.env["CMAKE_TOOLCHAIN_FILE"] = str(tmp_path / "toolchain.cmake")
    for mark in ("OLD", "NEW"):
        # CMake reads this variable only when it has no cache.
        overwrite(flags, f"set(CMAKE_C_FLAGS_INIT -DMARK={mark})".encode())
        sample.build()
        assert marks_in(sample) == {mark}


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmakes_records_name_headers_libraries_and_modules(tmp_path, generator):
    outside, build = tmp_path / "an outside é", tmp_path / "build"
    write(outside, {"a.h": "", "a.cmake": "", "liba.a": "!<arch>"})
    more = f"""
        include("{outside}/a.cmake")
        target_link_libraries(sample "{outside}/liba.a")"""
    files = {"CMakeLists.txt": CMAKE_PROJECT["CMakeLists.txt"] + more}
    write(tmp_path, CMAKE_PROJECT | files | {"first.c": f'#include "{outside}/a.h"'})
    program = f"-DCMAKE_MAKE_PROGRAM={need('ninja' if generator == 'Ninja' else 'make')}"
    run(need("cmake"), "-G", generator, program, "-S", tmp_path, "-B", build)
    run(need("cmake"), "--build", build)
    traces = read_traces(build.rglob("*"), ())

    def users(name):
        return {made for made, read in traces.made_from.items() if str(outside / name) in read}

    assert users("a.h") == {f"{build}/CMakeFiles/sample.dir/first.c.o"} <= traces.listed
    assert users("liba.a") == {f"{build}/libsample.so"}
    assert set() < users("a.cmake") <= traces.configured
    assert traces.trees == {build}


def test_a_deps_log_that_a_kill_cut_short_gives_its_whole_records(tmp_path):
    rule = "rule cc\n command = echo '$out: /$out.h' >$out.d\n depfile = $out.d\n deps = gcc"
    write(tmp_path, {"build.ninja": f"{rule}\nbuild a: cc\nbuild b: cc || a"})
    run(need("ninja"), cwd=tmp_path)
    log = tmp_path / ".ninja_deps"
    whole = log.read_bytes()
    found = []
    for size in range(len(whole) + 1):
        log.write_bytes(whole[:size])
        found.append(sorted(map(tuple, read_traces([log], ()).made_from.values())))
    assert found[-2:] == [[("/a.h",)], [("/a.h",), ("/b.h",)]]


def test_findhip_names_the_headers_of_device_code(tmp_path):
    toolchain = rocm_toolchain()
    patterns = ("lib/cmake/hip/FindHIP.cmake", "lib/*/cmake/hip/FindHIP.cmake")
    module = next(file for pattern in patterns for file in toolchain.prefix.glob(pattern))
    write(tmp_path, {"a.h": "", "a.hip": f'#include "{tmp_path}/a.h"'})
    command = (toolchain.compiler, "--offload-arch=gfx90a", "-M", tmp_path / "a.hip")
    write(tmp_path, {"listing": run(*command, env=toolchain.env).stdout})
    files = (f"-Dinput_file={tmp_path}/listing", f"-Doutput_file={tmp_path}/a.o.depend")
    run(need("cmake"), *files, "-P", module.parent / "FindHIP/run_make2cmake.cmake")
    traces = read_traces([tmp_path / "a.o.depend"], ())
    assert f"{tmp_path}/a.h" in traces.made_from[f"{tmp_path}/a.o"]
