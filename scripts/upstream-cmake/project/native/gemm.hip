// One bfloat16 GEMM from torch's template, with the smallest tile: one wave for 16 x 16 x 64.
#include <ATen/native/hip/bgemm_kernels/bgemm_kernel_template.h>

namespace at::native {

using Threads = S<8, 8, 1>;

void one_gemm(CUDABLAS_BGEMM_ARGTYPES(at::BFloat16)) {
  bgemm_kernel_impl<at::BFloat16, at::BFloat16, 64, 16, 16, 64, 8, 8, 16, 16, 1, 1, Threads, 8, 8,
                    Threads, 8, 8, 1, 1, S<1, 16, 1, 4>, S<4>,
                    ck::BlockGemmPipelineScheduler::Intrawave, ck::BlockGemmPipelineVersion::v1>(
      CUDABLAS_BGEMM_ARGS(at::BFloat16));
}

}  // namespace at::native
