import re

import pytest
import torch
from reference import assert_close, kernel_names, product, small_integers, traced

GROUPS, ROWS, DEPTH, COLUMNS = 2, 128, 128, 128
MX_BLOCK = 32


@pytest.fixture
def blas(request, gpu_target):
    if request.param == "ck" and gpu_target not in ("gfx90a", "gfx942", "gfx950"):
        pytest.skip(f"torch does not use Composable Kernel on {gpu_target}")
    prefer = torch.backends.cuda.preferred_blas_library
    before = prefer()
    try:
        prefer("ck" if request.param == "ck" else before)
    except RuntimeError as error:
        pytest.skip(f"this torch has no Composable Kernel GEMM: {error}")
    yield request.param
    prefer(before)


@pytest.mark.parametrize(
    ("device", "blas"),
    [("cpu", "default"), pytest.param("gpu", "ck", marks=pytest.mark.gpu("rocm"))],
    indirect=True,
)
def test_gemm_of_the_preferred_library(device, blas, tmp_path):
    left, right = small_integers(256, 64), small_integers(64, 256)
    a, b = left.to(device, torch.bfloat16), right.to(device, torch.bfloat16)
    assert_close(a @ b, product(left, right))
    # Right values would also come from the default library, if torch fell back to it.
    kernels = kernel_names(traced(lambda: a @ b, device, tmp_path))
    assert any(re.search(r"\bck::|_ZN2ck", name) for name in kernels) == (blas == "ck"), kernels


def grouped_gemm(left, right, scaling, device, fp8=torch.float8_e4m3fn):
    """Each group's product, with the left side scaled by 2 and the right by 1/4."""
    if not hasattr(torch, "_scaled_grouped_mm"):
        pytest.skip("this torch is older than grouped GEMMs")
    a, b = left.float().to(fp8).to(device), right.mT.contiguous().float().to(fp8).to(device).mT
    if scaling == "rowwise":
        shapes, scale_type, options = [(GROUPS, ROWS), (GROUPS, COLUMNS)], torch.float32, {}
    else:
        # With every scale alike, the tiled order that they must be in makes no difference.
        blocks = DEPTH // MX_BLOCK
        shapes = [(GROUPS * ROWS, blocks), (GROUPS, COLUMNS * blocks)]
        ends = torch.arange(1, GROUPS + 1, dtype=torch.int32, device=device) * ROWS
        a, scale_type, options = a.flatten(0, 1), torch.float8_e8m0fnu, {"offs": ends}
    scales = [
        torch.full(shape, scale).to(scale_type).to(device)
        for shape, scale in zip(shapes, (2.0, 0.25), strict=True)
    ]
    return torch._scaled_grouped_mm(a, b, *scales, out_dtype=torch.bfloat16, **options)


def operands():
    return small_integers(GROUPS, ROWS, DEPTH), small_integers(GROUPS, DEPTH, COLUMNS)


@pytest.mark.parametrize("scaling", ["rowwise", "mxfp8"])
def test_grouped_gemm_accepts_its_arguments(scaling):
    """It has no CPU kernel, but the meta device checks the call that the GPU gets."""
    if torch.__version__ < (2, 10):
        pytest.skip("this torch cannot check a grouped GEMM without a GPU")
    result = grouped_gemm(*operands(), scaling, "meta")
    assert (result.numel(), result.dtype) == (GROUPS * ROWS * COLUMNS, torch.bfloat16)


@pytest.mark.gpu
def test_genai_grouped_gemm(gpu, gpu_target):
    if not re.search(r"-DUSE_(FBGEMM_GENAI|MSLK)", torch.__config__.show()):
        pytest.skip("this torch was built without FBGEMM GenAI or MSLK")
    newer = ("gfx950",) if "-DUSE_MSLK" in torch.__config__.show() else ()
    if gpu_target not in ("gfx942", "sm_100", "sm_103", *newer):
        pytest.skip(f"this torch has no GenAI kernel for {gpu_target}")
    fp8 = torch.float8_e4m3fnuz if gpu_target == "gfx942" else torch.float8_e4m3fn
    left, right = operands()
    result = grouped_gemm(left, right, "rowwise" if torch.version.hip else "mxfp8", gpu, fp8)
    assert_close(result.reshape(GROUPS, ROWS, COLUMNS), product(left, right) / 2)
