"""The quick profile's cut in Composable Kernel's instances, on a tree of the same form."""

import sys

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


def test_a_tree_without_composable_kernel_is_left_alone(tmp_path):
    run(sys.executable, REPO / "recipes/torch/quick_ck.py", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
