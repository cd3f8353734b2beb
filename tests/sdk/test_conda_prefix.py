"""A conda environment as the prefix: other packages share it, and it has its own C++ runtime."""

import json
import shutil
from email import message_from_bytes

import pytest

from prodwheels import api
from prodwheels.sdk import build_sdk, prefix_fingerprint
from sdk.kit import Sdk, write
from support.native import compile_library
from support.repairing import adder, contents
from support.tools import prodwheels_json

_TARGETS = """
get_filename_component(_IMPORT_PREFIX "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
set_target_properties(hip::amdhip64 PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "{0}/include;{0}/include/libdrm;{0}/include/absent"
  INTERFACE_LINK_OPTIONS "--rocm-path={0};-Wl,-rpath,{0}/lib,-z,now;-L{0}/lib -lfoo"
  INTERFACE_LINK_LIBRARIES "-L{0}/lib;\\$<LINK_ONLY:{0}/lib/libamdhip64.so.6>;-ldrm")
"""


@pytest.fixture
def env(tmp_path):
    env = tmp_path / "my énv"
    adder(env / "lib/libamdhip64.so.6", 10, adder(env / "lib/libdrm.so.2", 1))
    write(env, {"include/hip/hip.h": "", "share/doc/hip/LICENSE.txt": "", "conda-meta/history": ""})
    hip = ["lib/libamdhip64.so.6", "include/hip/hip.h", "share/doc/hip/LICENSE.txt"]
    packages = {"hip": hip, "libdrm": ["lib/libdrm.so.2"]}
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
    assert licences(made) == [
        "hip/COPYING",
        "hip/LICENSE.txt",
        "libdrm/COPYING",
        "prodwheels/LICENSE",
    ]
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


def test_one_rocm_packages_licence_does_not_stand_for_anothers(env, tmp_path):
    adder(env / "lib/librocblas.so.4", 5)
    record = {"name": "rocblas", "version": "1", "files": ["lib/librocblas.so.4"]}
    record["extracted_package_dir"] = "/" + "x" * 5000  # As unreadable as another user's.
    write(env, {"conda-meta/rocblas-1-0.json": json.dumps(record)})
    assert Sdk.make(env, tmp_path / "wheels").report["warnings"] == [
        f"rocm-sdk-libraries: no licence was found for {env}/lib/librocblas.so.4"
    ]


def with_own_runtime(env, *flags):
    runtime = compile_library(env / "lib/libstdc++.so.6", "int newer() { return 1; }", flags=flags)
    for name in ("libhiprtc.so.6", "libroctx64.so.4"):
        source = "int newer(); int f() { return newer(); }"
        compile_library(env / "lib" / name, source, needs=[runtime])


def test_a_newer_cxx_runtime_in_the_prefix_shows_in_the_tag_and_does_not_ship(env, tmp_path):
    write(tmp_path, {"versions": "GLIBCXX_3.4.35 { newer; };"})
    with_own_runtime(env, f"-Wl,--version-script,{tmp_path}/versions")
    made = Sdk.make(env, tmp_path / "wheels")
    (warning,) = made.report["warnings"]
    assert "lacks GLIBCXX_3.4.35 for libhiprtc.so.6, libroctx64.so.4." in warning
    assert "manylinux_2_43" in made.wheel("rocm-sdk-core").name
    assert not any("stdc++" in name for name in contents(made.wheel("rocm-sdk-core")))


def test_a_system_library_that_differs_in_a_way_no_tag_can_tell_is_an_error(env, tmp_path):
    with_own_runtime(env)
    with pytest.raises(api.ProdwheelsError, match="undefined symbol: newer"):
        build_sdk(env, "6.3.3", tmp_path / "wheels")


def test_cmake_targets_no_longer_name_the_prefix(env, tmp_path):
    write(
        env, {"include/libdrm/drm.h": "", "lib/cmake/hip/hip-targets.cmake": _TARGETS.format(env)}
    )
    made = Sdk.make(env, tmp_path / "wheels")
    files = contents(made.wheel("rocm-sdk-devel"))
    shipped = files["rocm_sdk_devel/files/lib/cmake/hip/hip-targets.cmake"]
    expected = _TARGETS.replace(";{0}/include/absent", "").format("${_IMPORT_PREFIX}")
    assert shipped.decode() == expected
    assert any(
        "include/libdrm/drm.h" in name for one in made.folder.iterdir() for name in contents(one)
    )
    assert prodwheels_json("check", made.folder)["findings"] == []


def test_a_change_of_another_package_makes_the_sdk_stale(env):
    before = prefix_fingerprint(env)
    write(env, {"conda-meta/history": "+libdrm-2-0\n"})
    assert prefix_fingerprint(env) != before


def test_so_does_the_loss_of_the_package_cache(env, tmp_path):
    before = prefix_fingerprint(env)
    shutil.rmtree(tmp_path / "pkgs")
    assert prefix_fingerprint(env) != before
