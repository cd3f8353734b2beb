"""Which AMD GPUs this machine has, found without initialising one in this process."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

from ._child import run_child

TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")
TIMEOUT_SECONDS = 10.0


def detect_gpus() -> list[str]:
    """Each processor once, in device order, as HIP will see it."""
    found = list(dict.fromkeys(devices()))
    # The usual way to run a Radeon on its sibling's code. The driver knows nothing of it.
    override = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)", os.environ.get("HSA_OVERRIDE_GFX_VERSION", ""))
    return [_processor(*map(int, override.groups()))] if found and override else found


def devices() -> list[str]:
    """Each device's own processor."""
    return _from_driver() or _from_offload_arch()


def _processor(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def _from_driver() -> list[str]:
    processors = []
    for node in sorted(TOPOLOGY.glob("[0-9]*"), key=lambda node: (len(node.name), node.name)):
        try:
            found = re.search(r"gfx_target_version ([1-9]\d*)", (node / "properties").read_text())
        except OSError:
            continue  # A container may not read the GPUs that it was not given.
        if found:
            number = int(found[1])
            processors.append(_processor(number // 10000, number // 100 % 100, number % 100))
    return processors


def _from_offload_arch() -> list[str]:
    program = shutil.which("offload-arch", path=sysconfig.get_path("scripts"))
    program = program or shutil.which("offload-arch")
    if not program:
        return []
    failure, output = run_child([program], TIMEOUT_SECONDS)
    return [] if failure else re.findall(r"^gfx[0-9a-f]+", output, re.MULTILINE)
