"""Kernels that are not in a library's own section: archives, indexes, loose and embedded code."""

import pytest

from support.gpu_code import (
    code_object,
    embedding,
    hip_library,
    kpack,
    kpack_reference,
    relabelled_bundle,
)
from support.native import compile_library

MISSING, MAY_MISS = "error missing-target", "warning missing-target"
UNRESOLVED = "error unresolved-requirement"


@pytest.fixture
def split_library(tmp_path):
    reference = kpack_reference("libk.so", ".kpack/app_@GFXARCH@.kpack")
    return {"app/libk.so": embedding(tmp_path / "libk.so", ".rocm_kpack_ref", [reference])}


def archive(code, library="libk.so"):
    return {f"app/.kpack/app_{code}.kpack": kpack({f"{library}#0": {code: 1000}})}


def test_an_archive_that_is_preferred_must_have_the_librarys_code(split_library, wheel, check):
    def wheels(*more):
        return [wheel("app", split_library), wheel("device", archive("gfx90a") | archive(*more))]

    (finding,) = check(wheels("gfx90a:xnack-", "libside.so"), MISSING, targets="gfx90a").findings
    assert "app_gfx90a:xnack-.kpack, which lacks" in finding.message
    check(wheels("gfx90a:xnack-", "libside.so"), MISSING)
    check(wheels("gfx90a:xnack+", "libside.so"), MAY_MISS, targets="gfx90a")
    check(wheels("gfx90a:xnack+", "libside.so"), MISSING, targets="gfx90a:xnack+")
    check(wheels("gfx942:xnack-", "libside.so"), targets="gfx90a")
    check(wheels("gfx90a:xnack-"), "warning unrequested-target", targets="gfx90a")


def test_a_device_wheel_brings_its_familys(split_library, wheel, check):
    def wheels(family, *requires):
        images = {f"app/aotriton.images/amd-{family}/k.aks2": ""}
        own = {"app/aotriton.images/amd-gfx942/k.aks2": ""} | archive("gfx942")
        return [
            wheel("app", split_library),
            wheel("family", images, requires=["app"]),
            wheel("device-gfx942", own, requires=["app"]),
            wheel("device-gfx1100", archive("gfx1100"), requires=["app", *requires]),
        ]

    (finding,) = check(wheels("gfx11xx"), UNRESOLVED).findings
    assert finding.wheel.startswith("device_gfx1100")
    assert "Requires-Dist: family==" in finding.fix
    check(wheels("gfx11xx", "family"))
    check(wheels("gfx120x"), "warning missing-part", targets="gfx942,gfx1100")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["Kernels.so-000-gfx1030.hsaco"], [MISSING]),
        (
            ["TensileLibrary_Type_SS_fallback_gfx1030.hsaco", "TensileLibrary_SS_gfx1030.dat"],
            [MISSING],
        ),
        (["TensileLibrary.dat"], [MISSING]),
        (["Kernels.so-000-gfx1030.hsaco", "TensileLibrary_lazy_gfx1030.dat"], []),
        (["gfx1030/TensileLibrary_lazy_gfx1030.dat.zlib"], []),
        (["TensileLibrary_gfx1030.co", "TensileLibrary.dat"], []),
    ],
)
def test_tensile_needs_an_index_for_each_gpu(tmp_path, wheel, check, files, expected):
    source = 'const char *name(void) { return "TensileLibrary"; }'
    code = relabelled_bundle("gfx90a", "gfx1030")
    blas = {
        "blas/librocblas.so.4": hip_library(tmp_path / "librocblas.so.4", code, source=source),
        "blas/rocblas/library/TensileLibrary_lazy_gfx90a.dat": "",
    }
    device = wheel("device", {f"blas/rocblas/library/{name}": "" for name in files})
    check([device, wheel("blas", blas)], *expected, targets="gfx90a,gfx1030")


@pytest.mark.parametrize("is_loose", [True, False])
def test_code_that_is_loaded_on_demand(tmp_path, wheel, check, is_loose):
    embeds = embedding(tmp_path / "libk.so", ".rodata", [code_object()])
    files = {"app/k.hsaco": code_object()} if is_loose else {"app/libk.so": embeds}
    (row,) = check([wheel("app", files)]).coverage
    assert list(row.targets) == ["gfx90a"]
    check([wheel("app", files)], targets="gfx90a")
    check([wheel("app", files)], MISSING, targets="gfx942")
    # Beside a library's own kernels it may be a fast path, and it makes up for none of those.
    files["app/libmain.so"] = hip_library(tmp_path / "libmain.so", relabelled_bundle("gfx942"))
    check([wheel("app", files)], MAY_MISS, targets="gfx942")
    check([wheel("app", files)], MISSING, MAY_MISS, targets="gfx90a,gfx942")


def test_a_runtimes_own_helpers_are_not_the_packages_kernels(tmp_path, wheel, check):
    runtime = wheel(
        "rocm-sdk-core", [embedding(tmp_path / "librt_x.so", ".rodata", [code_object()])]
    )
    app = wheel("app", [compile_library(tmp_path / "libapp.so")])
    check([app, runtime], MISSING, targets="gfx90a")
