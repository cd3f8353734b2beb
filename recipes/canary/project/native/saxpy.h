#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// How many devices can run the kernel. The processor counts as one in a CPU build.
int canary_device_count(void);

// y[i] += a * x[i], on the device. Returns NULL, or the runtime's error text.
const char *canary_saxpy(float a, const float *x, float *y, int count);

#ifdef __cplusplus
}
#endif
