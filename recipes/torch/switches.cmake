# When torch cannot find what a feature needs, it turns the feature off and goes on. The wheel
# would then be refused, hours later: stop at the end of configuring instead.
function(prodwheels_refuse_dropped_switches)
  set(dropped "")
  foreach(switch USE_CUDA USE_ROCM USE_KINETO USE_FLASH_ATTENTION USE_ROCM_CK_GEMM
                 USE_ROCM_CK_SDPA USE_FBGEMM_GENAI USE_MSLK USE_CUDNN USE_NCCL)
    set(asked "$ENV{${switch}}")
    if(asked AND DEFINED ${switch} AND NOT ${switch})
      list(APPEND dropped ${switch})
    endif()
  endforeach()
  # These it leaves out while their switches stay on.
  if(USE_CUDA AND "$ENV{USE_CUDNN}" AND DEFINED CAFFE2_USE_CUDNN AND NOT CAFFE2_USE_CUDNN)
    list(APPEND dropped USE_CUDNN)
  endif()
  if(PRODWHEELS_NEEDS_LAPACK AND DEFINED USE_LAPACK AND NOT USE_LAPACK)
    list(APPEND dropped LAPACK)
  endif()
  if(PRODWHEELS_NEEDS_ROCSHMEM AND TARGET torch_hip AND NOT TARGET torch_rocshmem)
    list(APPEND dropped rocSHMEM)
  endif()
  if(dropped)
    list(REMOVE_DUPLICATES dropped)
    list(JOIN dropped ", " dropped)
    message(FATAL_ERROR "torch turned off ${dropped}, which the plan has on. Install what the "
                        "log's warnings name, or give --feature NAME=off.")
  elseif(USE_CUDA AND USE_KINETO AND LIBKINETO_NOCUPTI)
    unset(LIBKINETO_NOCUPTI CACHE)  # torch would keep it, even once it has found CUPTI.
    message(FATAL_ERROR "torch found no CUPTI, so Kineto would not trace the GPU. Set "
                        "cmake.CUPTI_LIBRARY_PATH in a recipe, or give --feature kineto=off.")
  endif()
endfunction()

# torch settles for gcc's runtime where it does not see clang's. That links, and fails to import.
function(prodwheels_refuse_foreign_openmp)
  get_filename_component(runtime "${OpenMP_libomp_LIBRARY}" REALPATH)
  if(USE_OPENMP AND OpenMP_CXX_FLAGS MATCHES "=libomp" AND runtime MATCHES "/libgomp[^/]*$")
    unset(OpenMP_libomp_LIBRARY CACHE)
    unset(OpenMP_C_FLAGS CACHE)
    unset(OpenMP_CXX_FLAGS CACHE)
    message(FATAL_ERROR "torch would link ${runtime}, which lacks what clang calls. Install "
                        "libomp, or set cmake.OpenMP_libomp_LIBRARY to it in a recipe.")
  endif()
endfunction()

cmake_language(DEFER CALL prodwheels_refuse_dropped_switches)
cmake_language(DEFER CALL prodwheels_refuse_foreign_openmp)
