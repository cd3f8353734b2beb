#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#include <cudnn.h>
#define GPU(name) cuda##name
auto *cudnn_entry_point = cudnnBackendExecute;
#endif

__global__ void empty_kernel() {}

// The runtime's name for the outcome, which is an error where there is no GPU.
extern "C" __attribute__((visibility("default"))) const char *launch_kernel() {
  empty_kernel<<<1, 1>>>();
  return GPU(GetErrorName)(GPU(GetLastError)());
}
