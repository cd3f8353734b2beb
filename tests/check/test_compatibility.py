"""Wheels that cannot be installed together, uneven requirements, and what is not read."""

import gzip
import io
import struct
import tarfile
import zipfile

import pytest

from prodwheels import api
from prodwheels.check import check_wheels
from prodwheels.errors import InputError
from support.native import compile_library
from support.tools import prodwheels

LINUX = "manylinux_2_28_x86_64"
CP311 = f"cp311-cp311-{LINUX}"
WINDOWS_BINARY = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I", 0x40) + b"PE\0\0"
MACOS_BINARY = b"\xcf\xfa\xed\xfe" + bytes(28)


def incompatible(*wheels):
    return [one for one in check_wheels(wheels).findings if one.code == "incompatible-wheels"]


@pytest.mark.parametrize(
    ("tag", "fits"),
    [
        (f"cp312-cp312-{LINUX}", False),
        (f"cp312-abi3-{LINUX}", False),
        (f"pp311-pypy311_pp73-{LINUX}", False),
        ("cp311-cp311-manylinux_2_28_aarch64", False),
        ("cp311-cp311-musllinux_1_2_x86_64", False),
        ("cp311-cp311-win_amd64", False),
        ("cp311-cp311-macosx_11_0_x86_64", False),
        ("py312-none-any", False),
        ("cp311-cp311-manylinux2014_x86_64", True),
        ("cp39-abi3-linux_x86_64", True),
        ("py2.py3-none-any", True),
    ],
)
def test_wheels_for_different_machines(wheel, tag, fits):
    other = wheel("lib", tag=tag)
    for requires, severity in ((["lib"], "error"), ([], "warning")):
        found = incompatible(wheel("app", tag=CP311, requires=requires), other)
        assert [finding.severity for finding in found] == ([] if fits else [severity])


def test_each_python_of_a_matrix_needs_its_own_dependency(wheel, check):
    apps = [wheel("app", tag=f"cp3{n}-cp3{n}-{LINUX}", requires=["lib"]) for n in (11, 12)]
    libs = [wheel("lib", tag=f"cp3{n}-cp3{n}-{LINUX}") for n in (11, 12)]
    check([*apps, *libs])
    (finding,) = incompatible(*apps, libs[0])
    assert finding.wheel == apps[1].name
    assert "only for Python 3.11" in finding.message


def test_the_odd_one_out_is_named_once(wheel, check):
    odd = wheel("a", tag="py3-none-manylinux_2_28_aarch64")
    rest = [wheel(name, tag=CP311) for name in "bcd"]
    (finding,) = check([odd, *rest], "warning incompatible-wheels").findings
    assert finding.wheel == odd.name


def test_uneven_requirements(wheel, check):
    def release(on_linux, on_macos, label=""):
        return [
            wheel("app", tag=CP311, requires=on_linux, version=f"1.0{label}"),
            wheel("app", tag="cp311-cp311-macosx_11_0_arm64", requires=on_macos),
        ]

    wheels = release(["gpu-runtime==13"], [])
    (finding,) = check(wheels, "warning uneven-requirements").findings
    assert finding.wheel == wheels[0].name
    assert "gpu-runtime==13" in finding.message
    check(release(["gpu-runtime==13"], ["gpu-runtime==13; sys_platform == 'linux'"]))
    check(release(["a", "B>=1,<2"], ["b <2, >=1", "a"]))
    check(release(["gpu-runtime==13"], [], label="+cu130"))


@pytest.mark.parametrize(
    ("platform", "name", "content"),
    [
        ("win_amd64", "_C.pyd", WINDOWS_BINARY),
        ("macosx_11_0_arm64", "_C.abi3.so", MACOS_BINARY),
        ("macosx_11_0_universal2", "libx.dylib", b"\xca\xfe\xba\xbe\0\0\0\x02"),
        ("any", "x.dll", WINDOWS_BINARY),
    ],
)
def test_another_systems_binary_is_announced(wheel, check, platform, name, content):
    app = wheel("app", {f"app/{name}": content}, tag=f"py3-none-{platform}")
    assert check([app], "warning unchecked").findings[0].file == f"app/{name}"


def test_data_that_only_starts_like_a_binary(wheel, check):
    files = {"app/A.class": b"\xca\xfe\xba\xbe\0\0\0\x34", "app/zones": "MZ Mozambique" * 9}
    check([wheel("app", files, tag="py3-none-any")])


def test_another_systems_binary_in_a_set_for_linux(tmp_path, wheel, check):
    library = compile_library(tmp_path / "libx.so")
    launchers = wheel("tools", {"tools/cli.exe": WINDOWS_BINARY}, tag="py3-none-any")
    check([wheel("app", {"app/libx.so": library, "app/x.pyd": WINDOWS_BINARY}), launchers])
    check([wheel("app", {"app/_C.pyd": WINDOWS_BINARY})], "error platform-tag")
    check([wheel("app", {"app/_C.abi3.so": MACOS_BINARY})], "error damaged-elf")


def sdist(folder, *headers, suffix=".tar.gz", standard="2.2"):
    lines = [f"Metadata-Version: {standard}", "Name: meta", "Version: 1.0", *headers, ""]
    text, path = "\n".join(lines).encode(), folder / f"meta-1.0{suffix}"
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("meta-1.0/PKG-INFO", text)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, data in (("meta-1.0/src/PKG-INFO", b""), ("meta-1.0/PKG-INFO", text)):
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


@pytest.mark.parametrize(
    ("pin", "more", "options", "expected"),
    [
        ("1.0", [], {}, []),
        ("2.0", [], {}, ["error unresolved-requirement"]),
        ("2.0", [], {"suffix": ".zip"}, ["error unresolved-requirement"]),
        ("2.0", ["Dynamic: requires-dist"], {}, ["warning unresolved-requirement"]),
        ("2.0", [], {"standard": "2.1"}, ["warning unresolved-requirement"]),
    ],
)
def test_an_sdist_is_announced_and_its_requirements_are_checked(
    wheel, check, pin, more, options, expected
):
    library = wheel("lib")
    source = sdist(library.parent, f"Requires-Dist: lib=={pin}", *more, **options)
    report = check([library], "warning unchecked", *expected, sdists=[source])
    assert {finding.wheel for finding in report.findings} == {source.name}


def test_an_sdist_gives_way_to_its_wheel(wheel, check):
    wheels = [wheel("lib"), wheel("meta", requires=["lib==1.0"])]
    source = sdist(wheels[0].parent, "Requires-Dist: lib==2.0")
    check(wheels, "warning unchecked", sdists=[source])


def test_an_sdist_that_cannot_be_read(wheel, check):
    library = wheel("lib")
    path = sdist(library.parent)
    endless = tarfile.TarInfo("././@LongLink")
    endless.type, endless.size = tarfile.GNUTYPE_LONGNAME, 4 << 30
    for data in (b"", b"<html>", path.read_bytes()[:40], gzip.compress(endless.tobuf())):
        path.write_bytes(data)
        (finding,) = check([library], "warning unchecked", sdists=[path]).findings
        assert "nor what it requires" in finding.message


def test_the_commands_find_an_sdist(tmp_path, wheel):
    library = wheel("lib")
    source = sdist(library.parent)
    for paths in ([library.parent], [library, source]):
        assert [finding.wheel for finding in api.check(paths).findings] == [source.name]
    with pytest.raises(InputError, match="not a wheel"):
        api.check([source])
    result = prodwheels("publish", library.parent, "--index", tmp_path / "index", "--json")
    assert f"{source.name} is not published" in result.stderr
    assert source.name in result.stdout
