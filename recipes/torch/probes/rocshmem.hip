// rocSHMEM's device interface, compiled as torch compiles it: as relocatable device code.
#include <hip/hip_runtime.h>

#include <rocshmem/rocshmem.hpp>

__global__ void probe(int *rank) { *rank = rocshmem::rocshmem_my_pe(); }
