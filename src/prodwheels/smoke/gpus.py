"""This machine's GPUs, by the driver's word: wheels that cannot see one must fail, not skip."""

import re
import shutil
import sys
from dataclasses import dataclass, field

from prodwheels import process, resources
from prodwheels.environment import isolated_environment
from prodwheels.targets import Backend

_TIMEOUT_SECONDS = 30
_ASK_THE_RUNTIME = """
import sys
sys.path.insert(0, sys.argv[1])
from rocm_sdk import _gpus
print(*(_gpus._from_driver() or _gpus._from_offload_arch()))
"""


@dataclass(frozen=True)
class Gpu:
    target: str
    env: dict[str, str] = field(default_factory=dict)  # Makes it the first device.


def find_gpus(backend: Backend) -> dict[str, Gpu]:
    """One GPU of each kind, by target."""
    if backend == "cpu":
        return {}
    variable = "ROCR_VISIBLE_DEVICES" if backend == "rocm" else "CUDA_VISIBLE_DEVICES"
    devices = _amd_devices() if backend == "rocm" else _nvidia_devices()
    # Among GPUs of one kind, a scheduler's choice of device is left alone.
    mixed = len({target for _, target in devices}) > 1
    return {
        target: Gpu(target, {variable: device} if mixed else {})
        for device, target in reversed(devices)
    }


def _amd_devices() -> list[tuple[str, str]]:
    runtime = str(resources.runtime_dir().parent)
    targets = _output([sys.executable, "-IB", "-c", _ASK_THE_RUNTIME, runtime]).split()
    return [(str(number), target) for number, target in enumerate(targets)]


def _nvidia_devices() -> list[tuple[str, str]]:
    program = shutil.which("nvidia-smi")
    if not program:
        return []
    listing = _output([program, "--query-gpu=uuid,compute_cap", "--format=csv,noheader"])
    rows = re.findall(r"^(\S+), (\d+)\.(\d)$", listing, re.MULTILINE)
    return [(uuid, f"sm_{major}{minor}") for uuid, major, minor in rows]


def _output(command: list[str]) -> str:
    result = process.run(command, env=isolated_environment(), timeout=_TIMEOUT_SECONDS, check=False)
    return "" if result.returncode else result.stdout
