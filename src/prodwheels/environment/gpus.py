"""This machine's GPUs. Asked in child processes, since a sick driver hangs whoever asks."""

import os
import re
import shutil
import sys
from dataclasses import dataclass, field

from prodwheels import process, resources
from prodwheels.targets import Backend, Gfx, Sm, Target, parse_targets

_TIMEOUT_SECONDS = 30
_FORCED = "ROCM_BOOTSTRAP_FORCE_GFX_ARCH"
# Not rocm-bootstrap: it raises on a new GPU, and on one that a container may not read.
_ASK_THE_RUNTIME = """
import sys
sys.path.insert(0, sys.argv[1])
from rocm_sdk import _gpus
print(*(_gpus.detect_gpus() if sys.argv[2] == "as-hip" else _gpus.devices()))
"""


@dataclass(frozen=True)
class Gpu:
    target: str
    env: dict[str, str] = field(default_factory=dict)  # Makes it the first device.


def detect_gpus() -> tuple[Target, ...]:
    """The targets to advise on. The variable that AMD's tools obey replaces the AMD GPUs."""
    forced = os.environ.get(_FORCED, "").strip()
    amd = parse_targets(forced) if forced else tuple(map(Gfx, _amd_devices(as_hip=True)))
    return (*amd, *(Sm(int(name.removeprefix("sm_"))) for name in find_gpus("cuda")))


def find_gpus(backend: Backend) -> dict[str, Gpu]:
    """One GPU of each kind, by the driver's word: wheels that cannot see it must fail, not skip."""
    if backend == "cpu":
        return {}
    devices = _amd_devices() if backend == "rocm" else _nvidia_devices()
    # Among GPUs of one kind, a scheduler's choice of device is left alone.
    mixed = len(set(devices)) > 1
    return {
        target: Gpu(target, _choosing(backend, devices.index(target)) if mixed else {})
        for target in devices
    }


def _choosing(backend: Backend, device: int) -> dict[str, str]:
    if backend == "rocm":
        return {"ROCR_VISIBLE_DEVICES": str(device)}
    # nvidia-smi counts by bus; CUDA, unless told to, puts the fastest first.
    return {"CUDA_VISIBLE_DEVICES": str(device), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _amd_devices(as_hip: bool = False) -> list[str]:
    """`as_hip` gives the processors whose code HIP loads, which a variable can override."""
    runtime, view = str(resources.runtime_dir().parent), "as-hip" if as_hip else "real"
    return _output([sys.executable, "-IB", "-c", _ASK_THE_RUNTIME, runtime, view]).split()


def _nvidia_devices() -> list[str]:
    if not (program := shutil.which("nvidia-smi")):
        return []
    listing = _output([program, "--query-gpu=compute_cap", "--format=csv,noheader"])
    return [f"sm_{a}{b}" for a, b in re.findall(r"^(\d+)\.(\d)$", listing, re.MULTILINE)]


def _output(command: list[str]) -> str:
    result = process.run(command, env=os.environ, timeout=_TIMEOUT_SECONDS, check=False)
    return "" if result.returncode else result.stdout
