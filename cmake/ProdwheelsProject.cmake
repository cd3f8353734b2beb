# Runs after the top-level project() call; ProdwheelsCache.cmake describes what it reads.
include_guard(GLOBAL)

# A project's per-target and per-file options follow CMAKE_CXX_FLAGS on the command line
# and would win. Only the end of the compile rule comes after them.
if(PRODWHEELS_FINAL_CXX_FLAGS AND CMAKE_CXX_COMPILE_OBJECT)
  string(APPEND CMAKE_CXX_COMPILE_OBJECT " ${PRODWHEELS_FINAL_CXX_FLAGS}")
endif()

foreach(_prodwheels_file IN LISTS PRODWHEELS_INCLUDES)
  include("${_prodwheels_file}")
endforeach()
