// Calls each library in a way that needs no GPU.
#include <miopen/miopen.h>
#include <rccl/rccl.h>
#include <rocblas/rocblas.h>

#include <filesystem>
#include <iostream>

namespace miopen {
std::filesystem::path GetSystemDbPath();  // Exported, but in no installed header.
}

int main() {
  char rocblas[64];
  size_t major, minor, patch;
  int rccl;
  if (rocblas_get_version_string(rocblas, sizeof rocblas) ||
      miopenGetVersion(&major, &minor, &patch) || ncclGetVersion(&rccl)) {
    return 1;
  }
  std::cout << "rocBLAS " << rocblas << ", MIOpen " << major << '.' << minor << '.' << patch
            << ", RCCL " << rccl << '\n'
            << "MIOpen's databases: " << std::filesystem::canonical(miopen::GetSystemDbPath()).string()
            << '\n';
}
