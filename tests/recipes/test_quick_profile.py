"""The quick profile's cuts in torch's GPU code, on trees of the same form."""

import sys

import pytest

from support.building import write
from support.tools import REPO, need, run

HIP = "aten/src/ATen/native/hip"
TREE = {
    f"{HIP}/bgemm_kernels/bgemm_kernel_collection.h": """#pragma once
#define CUDABLAS_BGEMM_ARGTYPES(type) int& chosen
#define CUDABLAS_BGEMM_ARGS(type) chosen
namespace at::native { void bgemm_kernel_tuned(int&); void bgemm_kernel_general(int&); }""",
    f"{HIP}/bgemm_kernels/bgemm_kernel_general.hip": """
namespace at::native { void bgemm_kernel_general(int& chosen) { chosen = 40; } }""",
    f"{HIP}/bgemm_kernels/bgemm_kernel_tuned.hip": "#error too slow",
    f"{HIP}/bgemm_kernels/bgemm_kernel_unused.hip": "#error too slow",
    f"{HIP}/ck_bgemm_bfloat16.hip": """#include "bgemm_kernels/bgemm_kernel_collection.h"
using namespace at::native;
auto dispatch(int k) {
  if (k == 8192) {
    return bgemm_kernel_tuned;
  }
  return bgemm_kernel_general;
}
int gemm(bool, int);
int main() { int chosen; dispatch(8192)(chosen); return chosen + gemm(false, 1); }""",
    f"{HIP}/ck_gemm_float.hip": """
template <int N> int instance() { static_assert(N == 2, "too slow"); return N; }
int gemm(bool use_padding, int m) {
  if (use_padding) {
    if (m <= 128) { return instance<1>(); } else { return instance<2>(); }
  } else { return instance<3>(); }
}""",
}


def test_only_the_general_instances_are_compiled_and_every_call_reaches_one(tmp_path):
    write(tmp_path, TREE)
    run(sys.executable, REPO / "recipes/torch/quick_ck.py", cwd=tmp_path)
    sources = sorted(tmp_path.rglob("*.hip"))
    run(need("g++"), "-std=c++17", "-Iaten/src", "-xc++", *sources, "-o", "main", cwd=tmp_path)
    run(tmp_path / "main", status=42)


CUDA = "aten/src/ATen/native/cuda"
LOOPS = """
template <int Width> int launch() { static_assert(Width == 1, "too slow"); return 40; }
template <class Op> int loop(bool contiguous) {
  if (contiguous) { return launch<sizeof(Op)>(); } else { return launch<1>(); }
}"""
REDUCE = """
template <int Width> int reduce_kernel() { static_assert(Width == 1, "too slow"); return 1; }
int width() { return get_output_vec_size<scalar_t>(iter); }
int reduce() {
  switch (width()) {
  case 4:
    reduce_kernel<4>();
  default:
    return reduce_kernel<1>() + width();
  }
}"""


def test_only_the_general_cuda_kernels_are_compiled_and_every_call_reaches_one(tmp_path):
    main = '#include "CUDALoops.cuh"\n#include "Reduce.cuh"\n'
    main += "int main() { return loop<int>(true) + reduce(); }"
    write(tmp_path / CUDA, {"CUDALoops.cuh": LOOPS, "Reduce.cuh": REDUCE, "main.cpp": main})
    run(sys.executable, REPO / "recipes/torch/quick_cuda.py", cwd=tmp_path)
    run(need("g++"), "-std=c++17", f"{CUDA}/main.cpp", "-o", "main", cwd=tmp_path)
    run(tmp_path / "main", status=42)


def test_a_cuda_file_is_cut_wholly_or_not_at_all(tmp_path):
    changed_upstream = REDUCE.replace("case 4", "case 8")
    write(tmp_path / CUDA, {"Reduce.cuh": changed_upstream})
    run(sys.executable, REPO / "recipes/torch/quick_cuda.py", cwd=tmp_path)
    assert (tmp_path / CUDA / "Reduce.cuh").read_text() == changed_upstream + "\n"


def test_united_cuda_files_hold_each_definition_once(tmp_path):
    write(tmp_path, {"aten/src/ATen/cuda/ApplyGridUtils.cuh": "struct Unguarded {};"})
    small = '#define TORCH_ASSERT_NO_OPERATORS\n#include "../../cuda/ApplyGridUtils.cuh"\n'
    files = {
        "UnaryGeometricCos.cu": small + "int cosine() { return 1; }",
        "UnarySign.cu": small + "int sign() { return 2; }",
        "UnaryLog.cu": small + "int logarithm() { return 4; }",
        "UnaryWithOperators.cu": """#ifdef TORCH_ASSERT_NO_OPERATORS
            #error this file must stay apart
            #endif
            int cosine(), sign(), logarithm();
            int main() { return cosine() + sign() + logarithm(); }""",
    }
    write(tmp_path / CUDA, files)
    run(sys.executable, REPO / "recipes/torch/quick_unite.py", cwd=tmp_path)
    sources = sorted(tmp_path.rglob("*.cu"))
    assert len(sources) == 3
    run(need("g++"), "-xc++", *sources, "-o", "main", cwd=tmp_path)
    run(tmp_path / "main", status=7)


@pytest.mark.parametrize("script", ["quick_ck.py", "quick_cuda.py", "quick_unite.py"])
def test_a_tree_without_those_files_is_left_alone(tmp_path, script):
    run(sys.executable, REPO / "recipes/torch" / script, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
