"""The bundled evidence rules, on small compiled libraries and on released wheels."""

import os
from pathlib import Path

import pytest

from prodwheels.recipe import feature_evidence
from prodwheels.scan import scan_wheel
from support.native import compile_library, make_wheel
from support.tools import need, run

ON_CUDA = {"kineto", "flash-attention", "fbgemm-genai", "lapack", "cudnn", "nccl"}
RELEASED = {
    "torch-2.8.*-manylinux*.whl": ON_CUDA - {"fbgemm-genai"},
    "torch-2.10.*-manylinux*.whl": ON_CUDA,
    "torch-2.14.*-manylinux*.whl": ON_CUDA,
    "torch-2.15.*-manylinux*.whl": ON_CUDA,
    "torch-2.16.*-manylinux*.whl": ON_CUDA,
    "torch-2.13.*+cpu-*.whl": {"kineto", "lapack"},
    "fbgemm_gpu_genai-*.whl": {"fbgemm-genai"},
    "torchvision-*.whl": set(),
}


def features_of(wheel):
    return set(scan_wheel(wheel, evidence=feature_evidence()).features)


def wheel_with(tmp_path, *libraries):
    return make_wheel(tmp_path, "torch", {f"torch/lib/{path.name}": path for path in libraries})


@pytest.mark.parametrize(
    ("library", "symbol", "expected"),
    [
        ("libtorch_cuda.so", "_ZN4mslk4gemm21mx8mx8bf16_grouped_mmEv", {"fbgemm-genai"}),
        ("libtorch_hip.so", "_ZN10fbgemm_gpu27f8f8bf16_rowwise_grouped_mmEv", {"fbgemm-genai"}),
        ("libtorch_cuda.so", "_ZN2at6native25fbgemm_linear_fp16_weightEv", set()),
        ("libtorch_rocshmem.so", "_ZN8rocshmem14rocshmem_my_peEv", {"rocshmem"}),
        ("libtorch_cuda.so", "cudnnBackendExecute", {"cudnn"}),
        ("libtorch_cuda.so", "_ZN13pytorch_flash16flash_fwd_kernelEv", {"flash-attention"}),
        ("libtorch_cuda.so", "_ZN13pytorch_flash7mha_fwdEv", set()),
        # The stubs that a torch without cuDNN or NCCL has.
        ("libtorch_cuda.so", "_ZN2at6native17cudnn_convolutionEv", set()),
        ("libtorch_cuda.so", "_ZN5torch4cuda4nccl10all_reduceEv", set()),
        # The host side alone: no kernel, and no AOTriton.
        ("libtorch_hip.so", "_ZN2ck43kernel_batched_gemm_xdl_cshuffle_v3_multi_dEv", set()),
        ("libtorch_hip.so", "_ZN13pytorch_flash10mha_fwd_ckEv", set()),
    ],
)
def test_a_symbol_proves_only_its_own_feature(tmp_path, library, symbol, expected):
    compiled = compile_library(tmp_path / library, f"void {symbol}(void) {{}}")
    assert features_of(wheel_with(tmp_path, compiled)) == expected


def test_composable_kernel_is_proved_by_its_kernel_and_kineto_needs_its_tracer(tmp_path):
    source = tmp_path / "kernel.hip"
    source.write_text(
        "namespace ck { __attribute__((global))"
        " void kernel_batched_gemm_xdl_cshuffle_v3_multi_d(int *out) { *out = 1; } }"
    )
    hip = tmp_path / "libtorch_hip.so"
    run(
        *(need("hipcc"), "--offload-arch=gfx90a", "-include", "hip/hip_runtime.h"),
        *("-shared", "-fPIC", source, "-o", hip),
        env={"HIP_PLATFORM": "amd"},
    )
    flags = 'const char *flags = "-DUSE_KINETO -DLIBKINETO_NOCUPTI";'
    blind = compile_library(tmp_path / "blind/libtorch_cpu.so", flags)
    tracer = compile_library(tmp_path / "libroctracer64.so.4")
    tracing = compile_library(tmp_path / "libtorch_cpu.so", flags, needs=[tracer])

    assert features_of(wheel_with(tmp_path, hip, blind)) == {"composable-kernel"}
    assert features_of(wheel_with(tmp_path, hip, tracing)) == {"composable-kernel", "kineto"}


def test_lapack_is_proved_by_a_call_and_by_the_absence_of_its_stub(tmp_path):
    def features(source):
        library = compile_library(tmp_path / "libtorch_cpu.so", source)
        return features_of(wheel_with(tmp_path, library))

    call = "void cheevd_(void); void eigh(void) { cheevd_(); }"
    assert features(call) == {"lapack"}
    assert not features(f'{call} const char *why = "LAPACK library not found in compilation";')
    assert not features("void eigh(void) {}")


@pytest.mark.parametrize("pattern", RELEASED)
def test_released_wheels(pattern):
    folders = filter(None, os.environ.get("PRODWHEELS_RELEASED_WHEELS", "").split(os.pathsep))
    wheels = sorted(wheel for folder in folders for wheel in Path(folder).glob(pattern))
    if not wheels:
        pytest.skip(f"no folder in PRODWHEELS_RELEASED_WHEELS has {pattern}")
    assert features_of(wheels[-1]) == RELEASED[pattern]
