"""Runtimes that a process may have only once: they own the threads, the GPU or LLVM's options."""

import re

OPENMP = ("gomp", "omp", "iomp5")

_UNIQUE = re.compile(
    r"lib(gomp|omp|iomp5|amdhip64|hsa-runtime64|amd_comgr|rocprofiler-register|LLVM)[-.]"
)


def unique_runtime(name: str) -> str:
    """Which such runtime a library is, whatever hash was added to its name. Empty if none."""
    match = _UNIQUE.match(name)
    return match[1] if match else ""
