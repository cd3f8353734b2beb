cmake_minimum_required(VERSION 3.18)
project(probe CXX)
include(../checkout.cmake)

set(CUDNN_STATIC "$ENV{USE_STATIC_CUDNN}" CACHE BOOL "")
find_package(CUDNN)
if(NOT CUDNN_FOUND)
  message(FATAL_ERROR "found no cuDNN")
endif()
