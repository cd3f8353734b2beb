# Runs after the top-level project() call; ProdwheelsCache.cmake describes what it reads.
include_guard(GLOBAL)

# A project's per-target and per-file options follow CMAKE_CXX_FLAGS on the command line
# and would win. Only the end of the compile rule comes after them.
if(PRODWHEELS_FINAL_CXX_FLAGS AND CMAKE_CXX_COMPILE_OBJECT)
  string(APPEND CMAKE_CXX_COMPILE_OBJECT " ${PRODWHEELS_FINAL_CXX_FLAGS}")
endif()

# HIP's own package files set this variable again, and would hide a compiler cache's wrapper.
function(prodwheels_keep_hipcc name access)
  if(access STREQUAL "MODIFIED_ACCESS")
    set(${name} "$CACHE{${name}}" PARENT_SCOPE)
  endif()
endfunction()
get_property(_prodwheels_origin CACHE HIP_HIPCC_EXECUTABLE PROPERTY HELPSTRING)
if(_prodwheels_origin STREQUAL "Set by prodwheels")
  variable_watch(HIP_HIPCC_EXECUTABLE prodwheels_keep_hipcc)
endif()

foreach(_prodwheels_file IN LISTS PRODWHEELS_INCLUDES)
  include("${_prodwheels_file}")
endforeach()
