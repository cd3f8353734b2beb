// The GenAI kernels need a CUTLASS that knows Blackwell's four-bit floats, and an nvcc that
// accepts that CUTLASS.
#include <cutlass/arch/arch.h>
#include <cutlass/numeric_types.h>

static_assert(cutlass::arch::Sm100::kMinComputeCapability == 100);

__global__ void probe(float *values) {
  values[threadIdx.x] = static_cast<float>(cutlass::float_e2m1_t(values[threadIdx.x]));
}
