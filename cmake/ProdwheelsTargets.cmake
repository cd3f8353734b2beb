# Compile a CMake target for a list of GPUs.
#
#   prodwheels_gpu_targets(<target> [<gpu>...])
#
# Each <gpu> is a list as people type it: "gfx90a,gfx942:xnack-", "8.0 9.0a+PTX", "sm_90".
# The default is PRODWHEELS_GPU_TARGETS, which `prodwheels build` sets, families expanded.
#
# sm targets apply to the target's CUDA sources. gfx targets apply to its HIP sources or,
# where the HIP language is not enabled, to its C++ sources: the compiler must then be
# hipcc or clang. Of a list with both vendors, the part that the project can compile applies.
include_guard()

# Sets <gfx_out> to clang's target IDs and <sm_out> to CUDA_ARCHITECTURES entries.
function(prodwheels_split_gpu_targets gfx_out sm_out)
  string(TOLOWER "${ARGN}" text)
  string(REGEX MATCHALL "[^;, \t\r\n]+" words "${text}")
  set(gfx "")
  set(sm "")
  foreach(word IN LISTS words)
    if(word MATCHES "^gfx([0-9][0-9][0-9a-f]+|[0-9-]+-generic)(:(xnack|sramecc)[+-])*$")
      list(APPEND gfx "${word}")
    elseif(word MATCHES "^(sm_?)?([0-9]+)\\.?([0-9][af]?)(\\+ptx)?$")
      list(APPEND sm "${CMAKE_MATCH_2}${CMAKE_MATCH_3}-real")
      if(CMAKE_MATCH_4)
        list(APPEND sm "${CMAKE_MATCH_2}${CMAKE_MATCH_3}-virtual")
      endif()
    elseif(NOT word STREQUAL "cpu")
      message(FATAL_ERROR "'${word}' is not a GPU target. Name each GPU, as in "
                          "gfx942, gfx90a:xnack-, sm_90 or 9.0a+PTX.")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES gfx)
  list(REMOVE_DUPLICATES sm)
  set(${gfx_out} "${gfx}" PARENT_SCOPE)
  set(${sm_out} "${sm}" PARENT_SCOPE)
endfunction()

function(prodwheels_gpu_targets target)
  set(wanted "${ARGN}")
  if(NOT wanted)
    set(wanted "${PRODWHEELS_GPU_TARGETS}")
  endif()
  if(NOT wanted)
    # Left alone, hipcc and nvcc would quietly pick a GPU of their own.
    message(FATAL_ERROR "No GPU targets for ${target}: set PRODWHEELS_GPU_TARGETS.")
  endif()
  prodwheels_split_gpu_targets(gfx sm ${wanted})
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)

  set(applied FALSE)
  if(sm AND "CUDA" IN_LIST languages)
    set_property(TARGET ${target} PROPERTY CUDA_ARCHITECTURES ${sm})
    set(applied TRUE)
  endif()
  if(gfx AND "HIP" IN_LIST languages)
    set_property(TARGET ${target} PROPERTY HIP_ARCHITECTURES ${gfx})
  elseif(gfx AND NOT applied AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    list(TRANSFORM gfx PREPEND "--offload-arch=")
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-xhip;${gfx}>")
    # Without a target on its link line too, hipcc goes looking for this machine's GPUs.
    target_link_options(${target} PRIVATE ${gfx})
  elseif((gfx OR sm) AND NOT applied)
    message(FATAL_ERROR "Nothing here can compile ${target} for ${wanted}. Set CXX to hipcc, "
                        "or first call enable_language(HIP) or enable_language(CUDA).")
  endif()
endfunction()
