"""What `prodwheels sdk` puts in which wheel."""

import io
import os
import shutil
import zipfile
from email import message_from_bytes

from elftools.elf.elffile import ELFFile

from prodwheels import api, resources
from sdk.kit import VERSION, Sdk, sdk_arguments, write
from support.native import compile_library, make_wheel
from support.repairing import adder, contents, evaluate, install_into, requirements
from support.tools import prodwheels, prodwheels_json

PARTS = {"rocm", "rocm-sdk-core", "rocm-sdk-libraries"}


def payload(wheel):
    """The members, less the metadata and less their top folder."""
    names = (name for name in contents(wheel) if ".dist-info/" not in name)
    return {name.partition("/")[2] for name in names} - {"__init__.py", "_cli.py"}


def metadata(wheel, file="METADATA"):
    return next(data for name, data in contents(wheel).items() if name.endswith(f"-info/{file}"))


def dynamic(data, attribute):
    tags = ELFFile(io.BytesIO(data)).get_section_by_name(".dynamic").iter_tags()
    return [getattr(tag, attribute) for tag in tags if hasattr(tag, attribute)]


def test_each_file_is_in_its_wheel_once_under_its_soname(sdk):
    assert {name: payload(sdk.wheel(name)) for name in sdk.names - {"rocm"}} == {
        "rocm-sdk-core": {
            "bin/hipconfig",
            "bin/rocminfo",
            "include/hip/hip_runtime.h",
            "include/rocblas/rocblas.h",
            *(f"lib/lib{name}.a" for name in ("amd_comgr", "amdhip64", "hsa-runtime64", "MIOpen")),
            *(f"lib/lib{name}.a" for name in ("hipblas", "rccl", "rocblas", "rocm_smi64")),
            "lib/librocprof-sys.a",
            "lib/libamd_comgr.so.3",
            "lib/libamdhip64.so.6",
            "lib/libamdhip64.so.7",
            "lib/libhsa-runtime64.so.1",
            "lib/librocm_smi64.so.1",
            "lib/llvm/bin/amdclang++",
            "lib/llvm/bin/clang++",
            "lib/llvm/bin/clang-20",
            "lib/rocm_aliases/librocm_smi64.so",
            "lib/rocm_sysdeps/lib/librocm_sysdeps_kernelif.so.2",
            "scripts/amdclang++",
            "share/amd_smi/setup.cfg",
            "share/therock/dist_info.json",
        },
        "rocm-sdk-libraries": {
            "lib/libMIOpen.so.1",
            "lib/libhipblas.so.3",
            "lib/librccl.so.1",
            "lib/librocblas.so.5",
            "lib/rocblas/library/TensileManifest.txt",
        },
        "rocm-sdk-device-gfx90a": {"lib/rocblas/library/TensileLibrary_gfx90a.dat"},
        "rocm-sdk-device-gfx942": {"lib/rocblas/library/TensileLibrary_gfx942.dat"},
        "rocm-profiler": {"bin/rocprof-sys-run", "lib/librocprof-sys.so.1"},
        "rocm-sdk-devel": {
            "files/lib/cmake/hip/hip-config.cmake",
            "files/lib/librocshmem.a",
            "files/lib/librocshmem_device_gfx90a.bc",
            "files/lib/librocshmem_device_gfx942.bc",
            "links.json",
        },
    }


def test_the_set_passes_check(sdk):
    (finding,) = prodwheels_json("check", sdk.folder)["findings"]
    assert (finding["code"], finding["severity"]) == ("duplicate-library", "warning")
    assert finding["file"].endswith("libamdhip64.so.6")  # The prefix has two HIPs on purpose.


def test_search_paths_are_relative_and_beat_ld_library_path(sdk):
    data = contents(sdk.wheel("rocm-sdk-libraries"))["_rocm_sdk_libraries/lib/librocblas.so.5"]
    assert dynamic(data, "runpath") == []
    assert dynamic(data, "rpath") == ["$ORIGIN/../../_rocm_sdk_core/lib:$ORIGIN"]


def test_the_extras_pin_every_part_to_one_local_version(sdk):
    version = sdk.report["version"]
    assert version.startswith(f"{VERSION}+")
    assert sdk.wheel("rocm").name.endswith("-py3-none-any.whl")
    assert "-py3-none-manylinux" in sdk.wheel("rocm-sdk-core").name
    extras = {}
    for requirement in requirements(sdk.wheel("rocm")):
        pin, _, extra = requirement.partition("; extra == ")
        assert pin.endswith(f"=={version}")
        extras.setdefault(extra.strip('"'), []).append(pin.partition("==")[0])
    devices = ["rocm-sdk-device-gfx90a", "rocm-sdk-device-gfx942"]
    assert extras == {
        "": ["rocm-sdk-core"],
        "libraries": ["rocm-sdk-libraries"],
        "devel": ["rocm-sdk-devel"],
        "profiler": ["rocm-profiler"],
        "device-gfx90a": devices[:1],
        "device-gfx942": devices[1:],
        "device": devices,
        "device-all": devices,
    }
    assert requirements(sdk.wheel(devices[0])) == [f"rocm-sdk-libraries=={version}"]


def test_pip_replaces_amds_wheels_with_one_targets_set(sdk, tmp_path):
    theirs = tmp_path / "theirs"
    files = {"rocm_sdk/__init__.py": "", "rocm_sdk/theirs.py": ""}
    pin = [f"Requires-Dist: rocm-sdk-core=={VERSION}"]
    make_wheel(theirs, "rocm", files, version=VERSION, metadata=pin)
    make_wheel(theirs, "rocm-sdk-core", {"_rocm_sdk_core/theirs.txt": ""}, version=VERSION)
    Sdk(theirs, {}).install(tmp_path / "venv", "rocm")
    environment = sdk.install(tmp_path / "venv", f"rocm[device-gfx942]=={sdk.report['version']}")
    assert list(environment.site.rglob("theirs.*")) == []
    names = {path.name.partition("-")[0] for path in environment.site.glob("*.dist-info")}
    assert names == {"rocm", "rocm_sdk_core", "rocm_sdk_libraries", "rocm_sdk_device_gfx942"}
    kernels = environment.site.glob("_rocm_sdk_libraries/lib/rocblas/library/*.dat")
    assert [path.name for path in kernels] == ["TensileLibrary_gfx942.dat"]
    scripts = {path.name for path in (environment.root / "bin").iterdir()}
    assert {"rocm-sdk", "hipconfig", "rocminfo", "amdclang++"} <= scripts
    assert not {"clang++", "rocprof-sys-run"} & scripts


def test_every_wheel_carries_the_licences_of_what_it_ships(sdk):
    for name in sdk.names:
        wheel = sdk.wheel(name)
        listed = message_from_bytes(metadata(wheel)).get_all("License-File")
        assert listed == [*["hip/LICENSE.txt"] * (name != "rocm"), "prodwheels/LICENSE"]
        assert all(metadata(wheel, f"licenses/{file}") for file in listed)
    (warning,) = sdk.report["warnings"]
    assert "no licence was found" in warning
    assert "libkernelif.so.2" in warning


def test_the_same_prefix_elsewhere_gives_the_same_bytes(sdk, prefix, tmp_path):
    again = Sdk.make(prefix, tmp_path)
    assert again.names == sdk.names
    for name in sdk.names:
        assert again.wheel(name).read_bytes() == sdk.wheel(name).read_bytes(), name


def test_another_prodwheels_never_reuses_a_file_name(sdk, prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "source_digest", lambda: "of another release")
    api.sdk(prefix=prefix, sdk_version=VERSION, output_dir=tmp_path)
    names = {path.name for path in tmp_path.iterdir()}
    assert len(names) == len(sdk.names)
    assert names.isdisjoint(path.name for path in sdk.folder.iterdir())


def test_targets_choose_the_kernel_data_and_change_the_version(sdk, prefix, tmp_path):
    made = Sdk.make(prefix, tmp_path, "--targets", "gfx942")
    assert made.names == sdk.names - {"rocm-sdk-device-gfx90a"}
    assert made.report["targets"] == ["gfx942"]
    assert made.report["version"] != sdk.report["version"]
    bitcode = {name for name in payload(made.wheel("rocm-sdk-devel")) if name.endswith(".bc")}
    assert bitcode == {"files/lib/librocshmem_device_gfx942.bc"}


def test_targets_may_be_given_twice(prefix, tmp_path):
    flags = ("--only", "amdhip64", "--no-devel", "--targets", "gfx90a", "--targets", "gfx942")
    assert Sdk.make(prefix, tmp_path, *flags).report["targets"] == ["gfx90a", "gfx942"]


def test_only_ships_a_library_with_what_it_links_and_opens(prefix, tmp_path):
    made = Sdk.make(prefix, tmp_path, "--only", "amdhip64", "--no-devel", "--targets", "gfx90a")
    assert made.names == PARTS
    libraries = ["amd_comgr", "amdhip64", "hsa-runtime64", "rocm_sysdeps_kernelif"]
    assert made.report["libraries"] == libraries
    assert payload(made.wheel("rocm-sdk-libraries")) == set()
    assert not any("bin/" in name for name in payload(made.wheel("rocm-sdk-core")))
    # So that one install command serves every SDK, whether or not it has kernel data.
    assert "Provides-Extra: device-gfx90a" in metadata(made.wheel("rocm")).decode()


def test_a_prefix_that_other_software_shares_gives_only_rocms_files(tmp_path):
    usr, lib = tmp_path / "usr", f"lib/{os.uname().machine}-linux-gnu"
    drm = adder(usr / lib / "libdrm.so.2", 1)
    hip = adder(usr / lib / "libamdhip64.so.5", 10, drm)
    adder(usr / lib / "libhippo.so.1", 1)
    adder(usr / lib / "librocksdb.so.7", 1)
    adder(usr / lib / "libfromsource.so.1", 100, hip)
    packages = {
        "libamdhip64-5": ("github.com/ROCm/clr", [f"{lib}/libamdhip64.so.5", "include/hip/hip.h"]),
        "libdrm2": ("dri.freedesktop.org", [f"{lib}/libdrm.so.2", "include/drm.h"]),
        "librocksdb7": ("rocksdb.org", [f"{lib}/librocksdb.so.7", "include/rocksdb/db.h"]),
    }
    status = ""
    for name, (homepage, files) in packages.items():
        status += f"Package: {name}\nStatus: install ok installed\nHomepage: {homepage}\n\n"
        write(usr, {file: "" for file in files if file.endswith(".h")})
        write(usr, {f"share/doc/{name}/copyright": "See /usr/share/common-licenses/GPL-2."})
        listed = "".join(f"/usr/{file}\n" for file in files)
        write(tmp_path, {f"var/lib/dpkg/info/{name}:amd64.list": listed})
    write(tmp_path, {"var/lib/dpkg/status": status, "usr/share/common-licenses/GPL-2": "text"})
    write(usr, {"bin/ls": "#!/bin/sh"}, 0o755)

    made = Sdk.make(usr, tmp_path / "wheels")
    core = made.wheel("rocm-sdk-core")
    assert payload(core) == {
        "include/hip/hip.h",
        "lib/libamdhip64.a",
        "lib/libamdhip64.so.5",
        "lib/libfromsource.a",
        "lib/libfromsource.so.1",
        "lib/rocm_sysdeps/lib/librocm_sysdeps_drm.so.2",
        "share/therock/dist_info.json",
    }
    assert payload(made.wheel("rocm-sdk-devel")) == {"links.json"}
    assert message_from_bytes(metadata(core)).get_all("License-File") == [
        "common-licenses/GPL-2",
        "libamdhip64-5/copyright",
        "libdrm2/copyright",
        "prodwheels/LICENSE",
    ]
    # The user's own libdrm and the SDK's do not stand in for each other.
    other = adder(tmp_path / "other/libdrm.so.2", 5000)
    site = install_into(tmp_path / "root", made.wheel("rocm"), core)
    code = "import ctypes, rocm_sdk\nrocm_sdk.preload_libraries('fromsource', rtld_global=False)\n"
    code += "result = rocm_sdk._ALL_CDLLS['fromsource'].fromsource()"
    assert evaluate([site], f"import ctypes; ctypes.CDLL({str(other)!r})\n{code}")[0] == 111


def test_debians_clang_ships_under_both_of_its_folders(tmp_path):
    usr = tmp_path / "usr"
    adder(usr / "lib/libamdhip64.so.5", 1)
    tools = ("clang++", "clang-cl", "clang-cpp", "lld", "bugpoint")
    write(usr, {f"lib/llvm-17/bin/{name}": "#!/bin/sh" for name in tools}, 0o755)
    status = "Package: hipcc\nStatus: install ok installed\nDepends: perl, clang-17\n"
    write(tmp_path, {"var/lib/dpkg/status": status})
    made = Sdk.make(usr, tmp_path / "wheels")
    site = install_into(tmp_path / "root", *made.folder.iterdir())
    root, _ = evaluate([site], "import rocm_sdk._devel as d; result = str(d.get_devel_root())")
    for folder in ("lib/llvm", "lib/llvm-17"):
        found = set(os.listdir(f"{root}/{folder}/bin"))
        assert found == {*tools[:-1], *(f"amd{name}" for name in tools[:-1]), "clang++-17"}


def test_a_program_that_cannot_run_is_left_out_and_an_executable_stack_is_cleared(tmp_path):
    gone = adder(tmp_path / "libgone.so.1", 1)
    adder(tmp_path / "rocm/lib/libamdhip64.so.7", 1, flags=["-Wl,-z,execstack"])
    compile_library(tmp_path / "rocm/bin/rocgdb", soname="", needs=[gone])
    gone.unlink()
    made = Sdk.make(tmp_path / "rocm", tmp_path / "wheels", "--no-devel")
    assert "bin/rocgdb is left out: rocgdb needs libgone.so.1" in made.report["warnings"][0]
    members = contents(made.wheel("rocm-sdk-core"))
    assert "_rocm_sdk_core/bin/rocgdb" not in members
    elf = ELFFile(io.BytesIO(members["_rocm_sdk_core/lib/libamdhip64.so.7"]))
    assert [segment["p_flags"] & 1 for segment in elf.iter_segments("PT_GNU_STACK")] == [0]


def test_only_programs_become_scripts_and_none_takes_the_environments_own(tmp_path):
    adder(tmp_path / "rocm/lib/libamdhip64.so.7", 1)
    write(tmp_path / "rocm/bin", {"README": ""})
    names = ("hipcc", "python", "python3", "pip", "rocm-sdk")
    write(tmp_path / "rocm/bin", dict.fromkeys(names, "#!/bin/sh"), 0o755)
    core = Sdk.make(tmp_path / "rocm", tmp_path / "wheels").wheel("rocm-sdk-core")
    lines = metadata(core, "entry_points.txt").decode().splitlines()[1:]
    assert [line.split()[0] for line in lines] == ["hipcc"]
    with zipfile.ZipFile(core) as archive:
        assert archive.getinfo("_rocm_sdk_core/bin/hipcc").external_attr >> 16 & 0o111 == 0o111


def test_another_sdk_in_the_output_folder_is_pointed_out(sdk, prefix, tmp_path):
    shutil.copy(sdk.wheel("rocm"), tmp_path)
    flags = ("--only", "amd_comgr", "--no-devel")
    assert sdk.wheel("rocm").name in prodwheels(*sdk_arguments(prefix, tmp_path), *flags).stderr
