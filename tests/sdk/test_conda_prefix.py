"""A conda environment as the prefix: other packages share it, and it has its own C++ runtime."""

import json
import shutil
from email import message_from_bytes

import pytest

from prodwheels.sdk import prefix_fingerprint
from sdk.kit import Sdk, write
from support.native import compile_library
from support.repairing import adder, contents
from support.tools import prodwheels_json

_TARGETS = """
get_filename_component(_IMPORT_PREFIX "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
set_target_properties(hip::amdhip64 PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "{0}/include"
  INTERFACE_LINK_LIBRARIES "-L{0}/lib;\\$<LINK_ONLY:{0}/lib/libamdhip64.so.6>;-ldrm")
"""


@pytest.fixture
def env(tmp_path):
    env = tmp_path / "env"
    adder(env / "lib/libamdhip64.so.6", 10, adder(env / "lib/libdrm.so.2", 1))
    write(env, {"include/hip/hip.h": "", "share/doc/hip/LICENSE.txt": "", "conda-meta/history": ""})
    packages = {"hip": ["lib/libamdhip64.so.6", "include/hip/hip.h"], "libdrm": ["lib/libdrm.so.2"]}
    for name, files in packages.items():
        unpacked = tmp_path / "pkgs" / name
        record = {"name": name, "version": "1", "files": files}
        record["extracted_package_dir"] = str(unpacked)
        write(env, {f"conda-meta/{name}-1-0.json": json.dumps(record)})
        write(unpacked, {"info/licenses/COPYING": name})
    return env


def licences(made):
    files = contents(made.wheel("rocm-sdk-core"))
    metadata = next(data for name, data in files.items() if name.endswith("/METADATA"))
    return message_from_bytes(metadata).get_all("License-File")


def test_each_package_gives_its_licence(env, tmp_path):
    made = Sdk.make(env, tmp_path / "wheels")
    assert licences(made) == ["hip/COPYING", "libdrm/COPYING", "prodwheels/LICENSE"]
    assert made.report["warnings"] == []


def test_rocms_licence_does_not_stand_for_another_packages(env, tmp_path):
    before = Sdk.make(env, tmp_path / "before")
    shutil.rmtree(tmp_path / "pkgs")
    made = Sdk.make(env, tmp_path / "wheels")
    assert made.report["version"] != before.report["version"]
    assert licences(made) == ["hip/LICENSE.txt", "prodwheels/LICENSE"]
    assert made.report["warnings"] == [
        f"rocm-sdk-core: no licence was found for {env}/lib/libdrm.so.2"
    ]


def test_a_newer_cxx_runtime_in_the_prefix_is_a_warning_and_does_not_ship(env, tmp_path):
    runtime = compile_library(env / "lib/libstdc++.so.6", "int newer(void) { return 1; }")
    compile_library(
        env / "lib/libhiprtc.so.6", "int newer(void); int f(void) { return newer(); }",
        needs=[runtime],
    )  # fmt: skip
    made = Sdk.make(env, tmp_path / "wheels")
    (warning,) = made.report["warnings"]
    assert warning.startswith("libhiprtc.so.6 loads with the prefix's own system libraries")
    assert "undefined symbol: newer" in warning
    assert not any("stdc++" in name for name in contents(made.wheel("rocm-sdk-core")))


def test_cmake_targets_no_longer_name_the_prefix(env, tmp_path):
    write(env, {"lib/cmake/hip/hip-targets.cmake": _TARGETS.format(env)})
    made = Sdk.make(env, tmp_path / "wheels")
    files = contents(made.wheel("rocm-sdk-devel"))
    shipped = files["rocm_sdk_devel/files/lib/cmake/hip/hip-targets.cmake"]
    assert shipped.decode() == _TARGETS.format("${_IMPORT_PREFIX}")
    assert prodwheels_json("check", made.folder)["findings"] == []


def test_a_change_of_another_package_makes_the_sdk_stale(env):
    before = prefix_fingerprint(env)
    write(env, {"conda-meta/history": "+libdrm-2-0\n"})
    assert prefix_fingerprint(env) != before
