// Without CUPTI, torch before 2.13 quietly builds a Kineto that sees no GPU.
#include <cupti.h>

CUptiResult probe() { return cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL); }
