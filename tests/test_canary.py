"""The whole path, with the real hipcc and nvcc."""

from pathlib import Path

import pytest

from support.toolchains import cuda_toolchain, rocm_toolchain
from support.tools import fresh_venv, pip_install, prodwheels, prodwheels_json, run


def arguments(folder, targets="gfx90a,sm_90,cpu"):
    output = ("--output-dir", folder / "wheels", "--work-dir", folder / "work")
    return ("build", "--targets", targets, *output)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("canary")
    rocm_toolchain()
    cuda_toolchain(folder)
    prodwheels(*arguments(folder))
    return folder


def wheel_for(built, label):
    (wheel,) = (built / "wheels").glob(f"prodwheels_canary-1.0+{label}*.whl")
    return wheel


def installed_report(built, label, venv):
    python = fresh_venv(venv)
    pip_install(python, "--no-index", "--find-links", built / "wheels", wheel_for(built, label))
    lines = run(python, "-m", "prodwheels_canary").stdout.splitlines()
    names = {path.name.split("-")[0] for path in venv.glob("lib/*/site-packages/*.dist-info")}
    return [tuple(line.split(": ", 1)) for line in lines], names


@pytest.mark.parametrize(
    ("label", "library", "code", "providers"),
    [
        ("rocm", "libamdhip64", "gfx90a", {"rocm", "rocm_sdk_core"}),
        ("cu1", "libcudart", "sm_90", {"nvidia_cuda_runtime"}),
    ],
)
def test_a_gpu_variant_imports_with_its_runtime_from_site_packages(
    built, tmp_path, label, library, code, providers
):
    report, installed = installed_report(built, label, tmp_path)
    (runtime,) = (Path(value) for key, value in report if key == "runtime")
    assert runtime.name.startswith(library)
    assert runtime.is_relative_to(next(tmp_path.glob("lib/*/site-packages")))
    assert providers <= installed
    assert ("rocm" in installed) == (label == "rocm")
    assert dict(report)["kernel"] in ("passed", "not tested (no GPU)")
    binaries = prodwheels_json("inspect", wheel_for(built, label))["binaries"]
    assert [binary["code_objects"] for binary in binaries] == [{code: 1}]


def test_the_cpu_variant_checks_the_kernels_values(built, tmp_path):
    report, installed = installed_report(built, "cpu", tmp_path)
    assert report == [("backend", "cpu"), ("kernel", "passed")]
    assert installed == {"prodwheels_canary"}


def test_a_second_build_does_nothing(built):
    before = {wheel: wheel.stat().st_ino for wheel in (built / "wheels").iterdir()}
    result = prodwheels_json(*arguments(built))
    assert [stage["title"] for stage in result["stages"] if not stage["skipped"]] == []
    assert {Path(wheel): Path(wheel).stat().st_ino for wheel in result["wheels"]} == before


def test_refused_targets_are_reported_together_before_any_compile(built):
    result = prodwheels(*arguments(built, "gfx90a,gfx1251,sm_35,sm_90"), status=1)
    assert "cannot compile for gfx1251" in result.stderr
    assert "cannot compile for sm_35" in result.stderr
    assert "one of its targets: sm_" in result.stderr
    assert "cannot compile for gfx90a" not in result.stderr
    assert "compile canary" not in result.stderr
