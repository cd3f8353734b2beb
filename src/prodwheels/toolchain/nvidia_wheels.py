"""Which of NVIDIA's wheels provides a CUDA library, at the version that was built against."""

import re
from collections.abc import Iterable

from prodwheels.toolchain.model import Toolchain

# A library's stem, and its wheel's name after "nvidia-". NVIDIA names these by hand.
_WHEELS = {
    "cudart": "cuda-runtime",
    "cupti": "cuda-cupti",
    "nvperf_host": "cuda-cupti",
    "nvrtc": "cuda-nvrtc",
    "nvToolsExt": "nvtx",
    "nvJitLink": "nvjitlink",
    "cublasLt": "cublas",
    "cufftw": "cufft",
    "cusparseLt": "cusparselt",
    "nvshmem_host": "nvshmem",
} | {
    stem: stem
    for stem in (
        "cublas",
        "cudnn",
        "cufft",
        "cufile",
        "curand",
        "cusolver",
        "cusparse",
        "nccl",
        "nvjpeg",
    )
}
_VERSIONED_AS_TOOLKIT = {"cuda-runtime", "cuda-cupti", "cuda-nvrtc", "nvtx", "nvjitlink"}
# From CUDA 13, only the wheels released apart from the toolkit keep the -cuNN suffix.
_RELEASED_APART = {"cudnn", "cusparselt", "nccl", "nvshmem"}


def nvidia_requirements(toolchain: Toolchain, sonames: Iterable[str]) -> list[str]:
    """pip requirements for those of `sonames` that NVIDIA ships as wheels."""
    major = int(toolchain.version.split(".")[0])
    requirements: dict[str, str] = {}
    for soname in sorted(sonames):
        stem = soname.removeprefix("lib").split(".so")[0]
        if component := _WHEELS.get(stem):
            suffix = f"-cu{major}" if major < 13 or component in _RELEASED_APART else ""
            name = f"nvidia-{component}{suffix}"
            requirements.setdefault(name, name + _pin(toolchain, name, component, stem))
    return list(requirements.values())


def _pin(toolchain: Toolchain, name: str, component: str, stem: str) -> str:
    if name in toolchain.distributions:
        return f"=={toolchain.distributions[name]}"
    if component in _VERSIONED_AS_TOOLKIT:
        return f"=={toolchain.version}.*"
    files = (path for folder in toolchain.library_dirs for path in folder.glob(f"lib{stem}.so.*"))
    versions = [match[1] for path in files if (match := re.search(r"\.so\.([\d.]+)$", path.name))]
    # The full file name has the release; a bare SONAME has only the ABI's number.
    longest = max(versions, key=len, default="")
    return f"=={'.'.join(longest.split('.')[:3])}.*" if "." in longest else ""
