# Set the two variables that setup.py's --nccl_lib_path would. That flag needs a full path, and
# the NCCL to link is usually the wheel that torch needs, in a venv that planning cannot see.
execute_process(
  COMMAND "${PRODWHEELS_PYTHON}" -c "import sysconfig; print(sysconfig.get_path('platlib'))"
  OUTPUT_VARIABLE _site_packages OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(_roots $ENV{NCCL_ROOT} "${_site_packages}/nvidia/nccl")

find_path(NCCL_INCLUDE_DIRS nccl.h
  HINTS ENV NCCL_INCLUDE_DIR ${_roots} PATH_SUFFIXES include NO_DEFAULT_PATH)
find_library(NCCL_LIBRARIES libnccl.so.2
  HINTS ENV NCCL_LIB_DIR ${_roots} PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH)

# Without it the library would link all the same, and fail to load.
if(NOT NCCL_INCLUDE_DIRS OR NOT NCCL_LIBRARIES)
  message(FATAL_ERROR "Found no nccl.h and libnccl.so.2 in ${_roots}. Set NCCL_ROOT to the "
                      "folder that has them in include/ and lib/.")
endif()
