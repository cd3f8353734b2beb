"""Which driver a library's GPU code needs."""

import pytest

from prodwheels.scan import scan_library
from prodwheels.targets import Sm
from prodwheels.vendors import vendor
from prodwheels.wheelset.coverage import driver_needed
from support.gpu_code import cuda_fatbin, cuda_library


def test_only_a_gpu_that_falls_back_on_ptx_needs_the_driver_of_its_toolkit(tmp_path):
    fatbin = cuda_fatbin("sm_80", "compute_80")
    code = scan_library(cuda_library(tmp_path / "libk.so", fatbin)).binaries[0].code
    ((major, minor),) = code.ptx_versions.values()
    assert f".version {major}.{minor}\n".encode() in cuda_fatbin(
        "compute_80", flags=("-no-compress",)
    )
    assert driver_needed(code, Sm(90)) == vendor("cuda").driver_for_ptx((major, minor)) is not None
    assert driver_needed(code, Sm(86)) is None
    assert driver_needed(code, Sm(75)) is None


@pytest.mark.parametrize(("isa", "driver"), [((8, 4), 550), ((9, 0), 580), ((6, 0), None)])
def test_the_driver_for_ptx(isa, driver):
    need = vendor("cuda").driver_for_ptx(isa)
    assert (need and need.version) == driver


def test_ptx_that_is_newer_than_the_table_needs_a_newer_driver():
    cuda = vendor("cuda")
    assert cuda.driver_for_ptx((20, 0)) > cuda.driver_for_ptx((9, 2))


@pytest.mark.parametrize(
    ("soname", "driver"),
    [("libcudart.so.12", 525), ("libcudart-0123abcd.so.13.0.96", 580), ("libcublas.so.12", None)],
)
def test_the_driver_for_a_runtime(soname, driver):
    need = vendor("cuda").driver_for_runtime(soname)
    assert (need and need.version) == driver


def test_a_forward_compatibility_package_stands_in_for_the_driver(tmp_path, monkeypatch):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho 535.104.05")
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert vendor("cuda").driver_version() == "535.104.05"
    (tmp_path / "libcuda.so.580.65.06").touch()
    (tmp_path / "libcuda.so.1").symlink_to("libcuda.so.580.65.06")
    assert vendor("cuda").driver_version() == "580.65.06"
