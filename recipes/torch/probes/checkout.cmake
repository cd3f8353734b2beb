# Shared by the probes: search as torch's build would, with the checkout's own find modules.
list(PREPEND CMAKE_MODULE_PATH "${CHECKOUT}/cmake/Modules" "${CHECKOUT}/cmake/Modules_CUDA_fix")
# They count on the project to have included these.
include(CheckCSourceCompiles)
include(CheckCXXSourceCompiles)
include(CMakePushCheckState)
include(FindPackageHandleStandardArgs)

# torch's build turns these environment variables into cache values.
foreach(name BLAS WITH_BLAS INTEL_MKL_DIR INTEL_OMP_DIR MKL_THREADING USE_STATIC_MKL CUDNN_ROOT
             CUDNN_INCLUDE_DIR CUDNN_LIBRARY USE_STATIC_NCCL)
  if(DEFINED ENV{${name}})
    set(${name} "$ENV{${name}}" CACHE STRING "")
  endif()
endforeach()
if(DEFINED ENV{CUDNN_LIB_DIR})
  set(CUDNN_LIBRARY "$ENV{CUDNN_LIB_DIR}" CACHE STRING "")
endif()

# It also searches the build's venv, where a recipe may have had pip put MKL.
find_program(python python PATHS ENV PATH NO_DEFAULT_PATH)
if(python)
  get_filename_component(venv "${python}/../.." ABSOLUTE)
  list(APPEND CMAKE_PREFIX_PATH "${venv}")
endif()

option(USE_STATIC_MKL "FindMKL fails if this is not defined" OFF)
set(CUDA_TOOLKIT_ROOT_DIR "$ENV{CUDA_HOME}")
