"""This machine's GPUs. Asked in child processes, since a sick driver hangs whoever asks."""

import os
import re
import shutil
import sys

from prodwheels import process
from prodwheels.targets import Gfx, Sm, Target

_TIMEOUT_SECONDS = 20
_LIST_AMD = "import rocm_bootstrap as b; print(*(t.name for t in b.detect_gfx_targets()))"


def detect_gpus() -> tuple[Target, ...]:
    return tuple(dict.fromkeys((*_amd(), *_nvidia())))


def _output(command: list[str]) -> str:
    return process.run(command, env=os.environ, timeout=_TIMEOUT_SECONDS, check=False).stdout


def _amd() -> list[Target]:
    return [Gfx(name) for name in _output([sys.executable, "-c", _LIST_AMD]).split()]


def _nvidia() -> list[Target]:
    if not (program := shutil.which("nvidia-smi")):
        return []
    listing = _output([program, "--query-gpu=compute_cap", "--format=csv,noheader"])
    return [Sm(int(a + b)) for a, b in re.findall(r"^(\d+)\.(\d)$", listing, re.MULTILINE)]
