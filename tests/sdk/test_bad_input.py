"""What `prodwheels sdk` refuses, and how it says so."""

import os

import pytest

from sdk.kit import sdk_arguments
from support.native import compile_library
from support.repairing import adder
from support.tools import prodwheels


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--prefix", "{folder}/nowhere"], "is not a folder"),
        (["--prefix", "{prefix}/share"], "holds no ROCm library"),
        (["--sdk-version", "seven"], "'seven' is not a version"),
        (["--targets", "sm_90"], "AMD GPUs only"),
        (["--targets", "gfx"], "gfx"),
        (["--targets", ""], "target"),
        (["--only", "hipblass"], "Did you mean hipblas?"),
        (["--output-dir", "{prefix}/lib/wheels"], "inside the prefix"),
    ],
)
def test_bad_arguments_are_explained_and_leave_nothing(prefix, tmp_path, flags, said):
    flags = [flag.format(folder=tmp_path, prefix=prefix) for flag in flags]
    result = prodwheels(*sdk_arguments(prefix, tmp_path / "wheels"), *flags, status=2)
    assert said in result.stderr
    assert "hint: " in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kept", [0, 40, 5000])
def test_a_truncated_library_is_named(tmp_path, kept):
    library = adder(tmp_path / "rocm/lib/libamdhip64.so.7", 1)
    os.truncate(library, kept)
    result = prodwheels(*sdk_arguments(tmp_path / "rocm", tmp_path / "wheels"), status=2)
    assert f"{library} is damaged" in result.stderr


def test_a_dependency_that_is_nowhere_is_named_with_who_needs_it(tmp_path):
    gone = adder(tmp_path / "libgone.so.1", 1)
    library = adder(tmp_path / "rocm/lib/libamdhip64.so.7", 1, gone)
    gone.unlink()
    result = prodwheels(*sdk_arguments(tmp_path / "rocm", tmp_path / "wheels"), status=1)
    assert f"{library} needs libgone.so.1" in result.stderr


def test_a_library_that_loads_only_in_its_prefix_stops_the_build_with_no_wheel(tmp_path):
    source = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
__attribute__((constructor)) static void start(void) {
    Dl_info own;
    if (dladdr(start, &own) && strstr(own.dli_fname, "_rocm_sdk_core")) exit(3);
}
"""
    compile_library(tmp_path / "rocm/lib/libamdhip64.so.7", source)
    result = prodwheels(*sdk_arguments(tmp_path / "rocm", tmp_path / "wheels"), status=1)
    assert "its copy in the wheel does not" in result.stderr
    assert list((tmp_path / "wheels").iterdir()) == []
