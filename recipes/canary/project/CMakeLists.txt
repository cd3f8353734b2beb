cmake_minimum_required(VERSION 3.26)
project(prodwheels_canary LANGUAGES C CXX)

include(ProdwheelsTargets)
find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
Python_add_library(_native MODULE USE_SABI 3.11 WITH_SOABI native/module.c native/saxpy.cpp)

if(PRODWHEELS_BACKEND STREQUAL "cuda")
  enable_language(CUDA)
  set_source_files_properties(native/saxpy.cpp PROPERTIES LANGUAGE CUDA)
  # Shared, so that the runtime comes from NVIDIA's wheel as it does for torch.
  set_target_properties(_native PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
endif()

prodwheels_gpu_targets(_native)
target_compile_definitions(_native PRIVATE
  "CANARY_BACKEND=\"${PRODWHEELS_BACKEND}\"")
install(TARGETS _native LIBRARY DESTINATION prodwheels_canary)
