#include <hip/hip_runtime.h>

// sinf comes from the device bitcode.
__global__ void wave(float *x) { x[threadIdx.x] = sinf(x[threadIdx.x]); }

int main() {
  int devices = 0;
  return hipGetDeviceCount(&devices) == hipSuccess || devices == 0 ? 0 : 1;
}
