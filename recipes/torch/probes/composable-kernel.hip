// Composable Kernel picks buffer instructions by target, and has none for one that it does
// not know. Parsing the GEMM's headers and compiling one buffer load shows that in seconds.
#include <hip/hip_runtime.h>

#include <ck/ck.hpp>
#ifdef PROBE_GROUPED_GEMM
#include <ck/tensor_operation/gpu/device/impl/device_grouped_gemm_multiple_d_xdl_cshuffle_tile_loop.hpp>
#else
#include <ck/tensor_operation/gpu/device/impl/device_batched_gemm_multiple_d_xdl_cshuffle_v3.hpp>
#endif

__global__ void probe(float *values, ck::index_t count) {
  auto buffer = ck::make_dynamic_buffer<ck::AddressSpaceEnum::Global>(values, count);
  values[0] = buffer.template Get<float>(static_cast<ck::index_t>(threadIdx.x), true);
}
