import ctypes
import re
from importlib.metadata import version
from pathlib import Path

import pytest
import torch

# torch and its extensions look these up with dlsym(RTLD_DEFAULT) or ctypes.CDLL(None).
if torch.version.hip:
    NEEDED = {"libamdhip64": "hipGetDeviceCount", "libhipblas": "hipblasCreate"}
    OPTIONAL = {"libhiprtc": "hiprtcCompileProgram", "libamd_smi": "amdsmi_init"}
elif torch.version.cuda:
    NEEDED, OPTIONAL = {"libcudart": "cudaGetDeviceCount"}, {}
else:
    NEEDED, OPTIONAL = {}, {"libgomp": "omp_get_max_threads"}


def is_loaded(library):
    maps = Path("/proc/self/maps").read_text(errors="replace")
    return bool(re.search(rf"/{library}[.-]", maps))


def test_torch_is_the_release_that_the_wheel_names():
    release = re.compile(r"\d+\.\d+\.\d+")
    assert release.findall(torch.__version__)[0] == release.findall(version("torch"))[0]


def test_the_gpu_library_matches_the_vendor_that_torch_reports():
    assert is_loaded("libtorch_hip") == bool(torch.version.hip)
    assert is_loaded("libtorch_cuda") == bool(torch.version.cuda)


@pytest.mark.parametrize("library", [*NEEDED, *OPTIONAL])
def test_global_symbols(library):
    if library in OPTIONAL and not is_loaded(library):
        pytest.skip(f"this torch does not load {library}")
    symbol = {**NEEDED, **OPTIONAL}[library]
    assert hasattr(ctypes.CDLL(None), symbol), f"{library}'s {symbol} is not globally visible"
