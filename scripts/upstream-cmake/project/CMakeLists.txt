# Stands in for torch's top-level file, which its wheels lack. cmake/ comes from the wheel.
cmake_minimum_required(VERSION 3.27)
project(Torch C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

# The recipe turns off each feature whose switch is not named here.
foreach(switch USE_CUDA USE_CUDNN USE_NCCL USE_ROCM USE_ROCM_CK_GEMM)
  option(${switch} "" $ENV{${switch}})
endforeach()

include(cmake/public/utils.cmake)

if(USE_ROCM)
  include(cmake/public/LoadHIP.cmake)
  caffe2_update_option(USE_ROCM ${PYTORCH_FOUND_HIP})
  set(gpu_library torch_hip)
  set(gpu_language HIP)
  set(vendor_libraries
    hip::amdhip64 hiprtc::hiprtc MIOpen roc::hipblas roc::hipblaslt roc::rocblas hip::hipfft
    hip::hiprand roc::hipsparse roc::hipsolver roc::rocsolver roc::hipsparselt rccl
    ${ROCM_ROCTX_LIB})
else()
  set(CAFFE2_USE_CUDA ON)
  set(CAFFE2_USE_CUDNN ${USE_CUDNN})
  include(cmake/public/cuda.cmake)
  caffe2_update_option(USE_CUDA ${CAFFE2_USE_CUDA})
  set(gpu_library torch_cuda)
  set(gpu_language CUDA)
  set(vendor_libraries torch::cudart caffe2::cublas caffe2::cufft caffe2::curand torch::cudnn)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  # As in torch, only a library that is loaded on demand links the driver.
  add_library(caffe2_nvrtc SHARED native/driver.c)
  target_link_libraries(caffe2_nvrtc PRIVATE caffe2::nvrtc)
  install(TARGETS caffe2_nvrtc DESTINATION torch/lib)
endif()

torch_cuda_based_add_library(${gpu_library} SHARED native/kernel.cpp)
set_source_files_properties(native/kernel.cpp PROPERTIES LANGUAGE ${gpu_language})
torch_compile_options(${gpu_library})
# The kernel calls none of them, yet the wheel must find and load them all.
target_link_libraries(${gpu_library} PRIVATE -Wl,--no-as-needed ${vendor_libraries})
install(TARGETS ${gpu_library} DESTINATION torch/lib)

if(USE_ROCM_CK_GEMM)
  add_library(ck_gemm OBJECT native/gemm.hip)
  target_include_directories(ck_gemm PRIVATE
    . aten/src include third_party/composable_kernel/include)
  target_compile_definitions(ck_gemm PRIVATE USE_ROCM __HIP_PLATFORM_AMD__ HIPBLAS_V2)
  set_target_properties(ck_gemm PROPERTIES POSITION_INDEPENDENT_CODE ON HIP_VISIBILITY_PRESET hidden)
  # The kernels stay. The host function that launches them calls libtorch, and is dropped.
  target_compile_options(ck_gemm PRIVATE -ffunction-sections -fdata-sections)
  target_link_libraries(torch_hip PRIVATE ck_gemm -Wl,--gc-sections)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(_C MODULE WITH_SOABI native/module.c)
target_link_libraries(_C PRIVATE ${gpu_library})
set_target_properties(_C PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _C DESTINATION torch)
