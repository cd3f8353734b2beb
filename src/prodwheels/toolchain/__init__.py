"""ROCm and CUDA toolchains."""

from prodwheels.toolchain.compile_probe import listed_targets, try_compile
from prodwheels.toolchain.cuda import find_cuda
from prodwheels.toolchain.model import Toolchain
from prodwheels.toolchain.nvidia_wheels import nvidia_requirements
from prodwheels.toolchain.rocm import find_rocm

__all__ = [
    "Toolchain",
    "find_cuda",
    "find_rocm",
    "listed_targets",
    "nvidia_requirements",
    "try_compile",
]
