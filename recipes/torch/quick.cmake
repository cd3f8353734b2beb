# The quick profile's precompiled headers. Unoptimised, a torch source file spends most
# of its time in headers, and upstream's own list stops short of the heavy ones.
function(prodwheels_precompile target)
  if(TARGET ${target})
    list(TRANSFORM ARGN PREPEND "$<$<COMPILE_LANGUAGE:CXX>:<")
    list(TRANSFORM ARGN APPEND "$<ANGLE-R>>")
    target_precompile_headers(${target} PRIVATE ${ARGN})
    get_target_property(launcher ${target} CXX_COMPILER_LAUNCHER)
    if(NOT launcher)
      set(launcher "")
    endif()
    set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER
                 sh "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/with-pch-fallback.sh" ${launcher})
  endif()
endfunction()

function(prodwheels_precompile_torch)
  set(aten ATen/ATen.h ATen/TensorIterator.h ATen/core/dispatch/Dispatcher.h torch/library.h)
  set(jit torch/csrc/jit/ir/ir.h torch/csrc/jit/api/module.h)
  prodwheels_precompile(torch_cpu ${aten} ${jit})
  prodwheels_precompile(torch_hip ${aten})
  prodwheels_precompile(torch_cuda ${aten})
  prodwheels_precompile(torch_python torch/csrc/python_headers.h ${aten} ${jit}
                        torch/csrc/utils/pybind.h torch/csrc/utils/python_arg_parser.h)
endfunction()

# Without a timestamp in it, a precompiled header can come from a compiler cache.
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  list(APPEND CMAKE_CXX_COMPILE_OPTIONS_CREATE_PCH -Xclang -fno-pch-timestamp)
endif()
cmake_language(DEFER CALL prodwheels_precompile_torch)
