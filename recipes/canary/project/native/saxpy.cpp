// One source for HIP, CUDA and the CPU: the two runtimes differ only in their prefix.
#include "saxpy.h"

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#elif defined(__CUDACC__)
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

#ifdef GPU

__global__ void canary_saxpy_kernel(float a, const float *x, float *y, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

int canary_device_count(void) {
  int count = 0;
  return GPU(GetDeviceCount)(&count) == GPU(Success) ? count : 0;
}

static GPU(Error_t) run(float a, const float *x, float *y, int count, float *device) {
  const int threads = 256;
  const size_t bytes = count * sizeof(float);
  if (auto error = GPU(Memcpy)(device, x, bytes, GPU(MemcpyHostToDevice))) return error;
  if (auto error = GPU(Memcpy)(device + count, y, bytes, GPU(MemcpyHostToDevice))) return error;
  canary_saxpy_kernel<<<(count + threads - 1) / threads, threads>>>(a, device, device + count, count);
  if (auto error = GPU(GetLastError)()) return error;
  return GPU(Memcpy)(y, device + count, bytes, GPU(MemcpyDeviceToHost));
}

const char *canary_saxpy(float a, const float *x, float *y, int count) {
  float *device = nullptr;
  auto error = GPU(Malloc)(&device, 2 * sizeof(float) * count);
  if (!error) {
    error = run(a, x, y, count, device);
    (void)GPU(Free)(device);
  }
  return error ? GPU(GetErrorString)(error) : nullptr;
}

#else

int canary_device_count(void) { return 1; }

const char *canary_saxpy(float a, const float *x, float *y, int count) {
  for (int i = 0; i < count; ++i) y[i] += a * x[i];
  return nullptr;
}

#endif
