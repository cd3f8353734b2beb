"""Pins, version and tag, and the command itself."""

import platform

import pytest

from prodwheels.errors import InputError
from support.native import compile_library, make_wheel
from support.repairing import adder, contents, install_into, requirements
from support.tools import need, prodwheels, prodwheels_json, run

MACHINE = platform.machine()


def test_only_used_providers_are_pinned_and_other_requirements_stay(
    tmp_path, vendor, package, repair
):
    unused = make_wheel(tmp_path, "unused", {"unused/libu.so.1": adder(tmp_path / "libu.so.1", 1)})
    kept = ["numpy>=2", 'vendor-runtime[tools]; extra == "dev"']
    declared = [kept[0], "Vendor_Runtime[docs] (>=6)", kept[1]]
    wheel = package(metadata=[*(f"Requires-Dist: {text}" for text in declared), "", "Version: 9"])
    result = repair(wheel, unused, vendor.wheel)
    assert requirements(result.wheel) == [kept[0], "vendor-runtime[docs]==6.4", kept[1]]
    assert contents(result.wheel)["app-1.0.dist-info/METADATA"].endswith(b"\n\nVersion: 9\n")
    assert not result.warnings


def test_replacing_a_contrary_requirement_is_said(vendor, package, repair):
    result = repair(package(metadata=["Requires-Dist: vendor-runtime<6"]), vendor.wheel)
    assert requirements(result.wheel) == ["vendor-runtime==6.4"]
    assert "vendor-runtime<6" in result.warnings[0]


def test_a_second_repair_drops_the_first_ones_pins(tmp_path, vendor, package, repair):
    other = make_wheel(tmp_path, "other", vendor.files, version="7")
    again = repair(repair(package(), vendor.wheel).wheel, other, output="again")
    assert requirements(again.wheel) == ["other==7"]
    assert contents(again.wheel)["app/__init__.py"].count(b"import _app_preload") == 1


def test_two_versions_of_a_provider_need_something_to_choose_by(tmp_path, vendor, package, repair):
    both = [make_wheel(tmp_path, "v", vendor.files, version=v) for v in ("1+cu1", "2+rocm2")]
    with pytest.raises(InputError, match=r"both v-1\+cu1.* and v-2\+rocm2.* provide libruntime"):
        repair(package(), *both)
    assert repair(package(metadata=["Requires-Dist: v>=2"]), *both).pins == ("v==2+rocm2",)
    assert repair(package(version="1.0+cu1"), *both).pins == ("v==1+cu1",)


def test_a_provider_for_another_python_and_the_wheel_itself_are_passed_over(
    tmp_path, vendor, package, repair
):
    other = make_wheel(tmp_path, "a", vendor.files, tag=f"cp312-cp312-linux_{MACHINE}")
    itself = make_wheel(tmp_path, "app", vendor.files, version="0.9")
    wheel = package(tag=f"cp311-cp311-linux_{MACHINE}")
    assert repair(wheel, other, itself, vendor.wheel).pins == ("vendor-runtime==6.4",)


def test_the_local_version_renames_everything_that_carries_it(tmp_path, vendor, package, repair):
    wheel = package({"app-1.0+old.data/data/share/a.txt": "a"}, version="1.0+old")
    result = repair(wheel, vendor.wheel, local_version="ROCm6.4-x")
    assert result.wheel.name.startswith("app-1.0+rocm6.4.x-cp3")
    site = install_into(tmp_path / "root", result.wheel)
    assert "Version: 1.0+rocm6.4.x\n" in (site / "app-1.0+rocm6.4.x.dist-info/METADATA").read_text()
    assert (tmp_path / "root/share/a.txt").is_file()
    with pytest.raises(InputError, match="cannot be a local version"):
        repair(wheel, vendor.wheel, local_version="a b")


def needing_version(folder, system_library, version):
    """A library linked against a stand-in for a newer system."""
    script = folder / "versions"
    script.write_text(f"{version} {{ global: *; }};")
    flags = [f"-Wl,--version-script={script}", "-nostdlib"]
    newer = compile_library(folder / "system" / system_library, "void f(void) {}", flags=flags)
    source = "void f(void); void g(void) { f(); }"
    return compile_library(folder / "libnew.so.1", source, needs=[newer], flags=["-nostdlib"])


@pytest.mark.parametrize(
    ("system_library", "version", "tag"),
    [
        ("libm.so.6", "GLIBC_2.43", "manylinux_2_43"),
        ("libstdc++.so.6", "GLIBCXX_3.4.35", "manylinux_2_43"),
        ("libstdc++.so.6", "GLIBCXX_3.4.99", "linux"),
    ],
)
def test_the_tag_stays_true_beyond_the_newest_policy(
    tmp_path, repair, system_library, version, tag
):
    grafted = needing_version(tmp_path, system_library, version)
    files = {"app/liba.so": compile_library(tmp_path / "liba.so", needs=[grafted])}
    wheel = make_wheel(tmp_path, "app", files, tag=f"py3-none-manylinux_2_17_{MACHINE}")
    result = repair(wheel, graft_from=(tmp_path,))
    assert result.wheel.name == f"app-1.0-py3-none-{tag}_{MACHINE}.whl"
    lines = contents(result.wheel)["app-1.0.dist-info/WHEEL"].decode().splitlines()
    assert [line for line in lines if "Tag" in line] == [f"Tag: py3-none-{tag}_{MACHINE}"]
    assert any(version in warning for warning in result.warnings) == (tag == "linux")


def test_auditwheel_agrees_with_the_tag(tmp_path, repair):
    source = "int getrandom(); int a(void) { return getrandom(0, 0, 0); }"
    files = {"app/liba.so": compile_library(tmp_path / "liba.so", source, flags=["-lgomp"])}
    result = repair(make_wheel(tmp_path, "app", files, tag="py3-none-any"))
    shown = " ".join(run(need("auditwheel"), "show", result.wheel).stdout.split())
    assert f'consistent with the following platform tag: "{result.platform_tag}"' in shown


def test_a_wheel_for_another_system_is_refused(package, repair):
    with pytest.raises(InputError, match="is for win_amd64"):
        repair(package(tag="py3-none-win_amd64"))


def test_a_corrupt_member_is_not_copied_on(tmp_path, vendor, package, repair):
    noise = bytes(range(256))  # Deflate stores it as it is.
    wheel = package({"app/data.bin": noise})
    wheel.write_bytes(wheel.read_bytes().replace(noise[100:110], bytes(10)))
    with pytest.raises(InputError, match=r"app/data\.bin: .*CRC"):
        repair(wheel, vendor.wheel)


def test_the_command(tmp_path, vendor, package):
    arguments = ("repair", package(), "--output-dir", tmp_path / "new folder")
    data = prodwheels_json(*arguments, "--with", vendor.wheel.parent, "--dlopen", "plugin, base")
    assert data["preloaded"] == ["libbase.so.1", "libruntime.so.6", "libPlugin.so.2"]
    assert data["pins"] == ["vendor-runtime==6.4"]
    assert [str(path) for path in (tmp_path / "new folder").iterdir()] == [data["wheel"]]
    assert "libruntime.so.6, needed by" in prodwheels(*arguments, status=1).stderr
    assert "does not exist" in prodwheels(*arguments, "--with", "nowhere", status=2).stderr
