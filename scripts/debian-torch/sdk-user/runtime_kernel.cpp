// Compiles a kernel as it runs, as MIOpen and CuPy do. stddef.h is one of clang's own headers.
#include <hip/hiprtc.h>

int main() {
  const char *source = "#include <stddef.h>\n__global__ void zero(size_t *x) { *x = 0; }";
  const char *target = "--offload-arch=gfx942";
  hiprtcProgram program;
  return hiprtcCreateProgram(&program, source, "zero.hip", 0, nullptr, nullptr) ||
         hiprtcCompileProgram(program, 1, &target);
}
