cmake_minimum_required(VERSION 3.18)
project(probe C CXX)

find_package(rocshmem CONFIG)
if(NOT rocshmem_FOUND)
  message(FATAL_ERROR "found no usable rocSHMEM")
elseif(rocshmem_VERSION VERSION_LESS MINIMUM)
  message(FATAL_ERROR "this torch needs rocSHMEM ${MINIMUM}, and ROCm has ${rocshmem_VERSION}")
endif()
