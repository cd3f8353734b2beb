# A user's project, built by rocm7.sh against nothing but the SDK wheels.
cmake_minimum_required(VERSION 3.21)
project(sdk_user CXX HIP)

find_package(rocblas REQUIRED)
find_package(miopen REQUIRED)
find_package(rccl REQUIRED)
find_package(hiprtc REQUIRED)

add_executable(versions versions.cpp)
target_link_libraries(versions PRIVATE roc::rocblas MIOpen roc::rccl)

add_executable(runtime_kernel runtime_kernel.cpp)
target_link_libraries(runtime_kernel PRIVATE hiprtc::hiprtc hip::host)

add_executable(kernel kernel.hip)
