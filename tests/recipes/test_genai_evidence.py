"""The evidence rules of fbgemm-gpu-genai and mslk, on compiled libraries and on released wheels."""

import os
import zipfile
from pathlib import Path

import pytest

from prodwheels.recipe import load_recipe
from prodwheels.scan import scan_wheel
from support.gpu_code import cuda_fatbin, cuda_library, hip_bundle, hip_library, hipcc
from support.native import make_wheel
from support.tools import need, run

GENAI = "fbgemm_gpu/experimental/gen_ai/fbgemm_gpu_experimental_gen_ai.so"
EXAMPLE = "fbgemm_gpu/experimental/example/fbgemm_gpu_experimental_example_py.so"
LIBRARIES = {"fbgemm-gpu-genai": GENAI, "mslk": "mslk/mslk.so"}
OPERATORS = {
    "fbgemm-gpu-genai": "void _ZN10fbgemm_gpu16f8f8bf16_rowwiseEv(void) {}",
    "mslk": "void _ZN4mslk4gemm16f8f8bf16_rowwiseEv(void) {}",
}
RELEASED = {"fbgemm-gpu-genai": "fbgemm_gpu_genai-*.whl", "mslk": "mslk_cuda-*.whl"}
CUTLASS_GEMM = """
namespace cutlass { struct float_e4m3_t {}; template <class T> __global__ void device_kernel(T) {} }
template __global__ void cutlass::device_kernel(cutlass::float_e4m3_t);
"""


def features_of(recipe, wheel):
    rules = {name: feature.evidence for name, feature in load_recipe(recipe).features.items()}
    return set(scan_wheel(wheel, evidence=rules).features)


def features_with(recipe, library):
    return features_of(recipe, make_wheel(library.parent, "sample", {LIBRARIES[recipe]: library}))


def released(pattern):
    folders = filter(None, os.environ.get("PRODWHEELS_RELEASED_WHEELS", "").split(os.pathsep))
    wheels = sorted(wheel for folder in folders for wheel in Path(folder).glob(pattern))
    if not wheels:
        pytest.skip(f"no folder in PRODWHEELS_RELEASED_WHEELS has {pattern}")
    return wheels


def extracted(wheel, member, folder):
    with zipfile.ZipFile(wheel) as archive:
        return Path(archive.extract(member, folder))


@pytest.fixture(scope="module")
def composable_kernel_gemm(tmp_path_factory):
    source = tmp_path_factory.mktemp("gemm") / "gemm.hip"
    source.write_text("namespace ck { __attribute__((global)) void kernel_gemm_xdl_cshuffle() {} }")
    bundle = source.with_suffix(".co")
    hipcc("--genco", "-nogpuinc", "-nogpulib", "--offload-arch=gfx90a", source, "-o", bundle)
    return bundle.read_bytes()


@pytest.mark.parametrize("recipe", LIBRARIES)
def test_it_takes_both_the_operator_and_its_kernel(tmp_path, recipe, composable_kernel_gemm):
    library, operator = tmp_path / "library.so", OPERATORS[recipe]
    vendors = [
        (cuda_library, cuda_fatbin("sm_80", source=CUTLASS_GEMM), cuda_fatbin("sm_80")),
        (hip_library, composable_kernel_gemm, hip_bundle("gfx90a")),
    ]
    for link, gemm, other in vendors:
        assert features_with(recipe, link(library, gemm, source=operator)) == {"fbgemm-genai"}
        assert features_with(recipe, link(library, other, source=operator)) == set()
        assert features_with(recipe, link(library, gemm)) == set()


@pytest.mark.parametrize("recipe", RELEASED)
def test_a_released_wheel_has_the_feature(recipe):
    for wheel in released(RELEASED[recipe]):
        assert features_of(recipe, wheel) == {"fbgemm-genai"}


@pytest.mark.parametrize("recipe", RELEASED)
def test_a_released_library_without_its_gpu_code_does_not(tmp_path, recipe):
    library = extracted(released(RELEASED[recipe])[-1], LIBRARIES[recipe], tmp_path)
    (tmp_path / "other.fatbin").write_bytes(cuda_fatbin("sm_80"))
    run(need("objcopy"), f"--update-section=.nv_fatbin={tmp_path / 'other.fatbin'}", library)
    wheel = make_wheel(tmp_path, "sample", {LIBRARIES[recipe]: library})
    assert [list(binary.code_objects) for binary in scan_wheel(wheel).binaries] == [["sm_80"]]
    assert b"f8f8bf16_rowwise" in library.read_bytes()
    assert features_of(recipe, wheel) == set()


def test_fbgemms_other_released_libraries_do_not(tmp_path):
    example = extracted(released("fbgemm_gpu_genai-*.whl")[-1], EXAMPLE, tmp_path)
    assert features_with("fbgemm-gpu-genai", example) == set()
    assert features_of("fbgemm-gpu-genai", released("fbgemm_gpu_cpu-*.whl")[-1]) == set()
