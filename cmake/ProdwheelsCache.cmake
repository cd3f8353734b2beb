# Set CMake cache values from a JSON object, in a project that forwards no -D options.
#
#   prodwheels_load_cache(<file.json>)
#
# Values are data: they are never evaluated as CMake code. Two names do more than
# set a value, once the project has enabled its languages:
#
#   PRODWHEELS_INCLUDES           CMake files to include after the top-level project()
#   PRODWHEELS_FINAL_CXX_FLAGS    C++ flags placed after every flag that the project adds
include_guard()

function(prodwheels_load_cache file)
  if(NOT EXISTS "${file}")
    message(FATAL_ERROR "prodwheels_load_cache: ${file} does not exist.")
  endif()
  file(READ "${file}" json)
  string(JSON count ERROR_VARIABLE problem LENGTH "${json}")
  if(problem)
    message(FATAL_ERROR "${file} must hold a JSON object of names and strings: ${problem}")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  if(count EQUAL 0)
    return()
  endif()
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    string(JSON name MEMBER "${json}" ${index})
    string(JSON value GET "${json}" "${name}")
    set("${name}" "${value}" CACHE STRING "Set by prodwheels" FORCE)
  endforeach()
endfunction()
