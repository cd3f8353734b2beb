#include <cuda.h>
#include <nvrtc.h>

void *entry_points[] = {cuInit, nvrtcVersion};
