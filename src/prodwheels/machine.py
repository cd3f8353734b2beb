"""How much of this machine a build may use. In a container, that is less than it has."""

import math
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

_GIB = 1 << 30


def usable_cores(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0))
    for group in _control_groups(root, "cpu"):
        quota = _numbers(group / "cpu.max")
        quota += _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        if len(quota) == 2:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def usable_memory_gib(root: Path = Path("/")) -> float:
    available = re.search(r"MemAvailable:\s*(\d+) kB", _read(root / "proc/meminfo"))
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [int(available[1]) * 1024 if available else total]
    for group in _control_groups(root, "memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits) / _GIB


def free_disk_gib(path: Path) -> float:
    existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    return shutil.disk_usage(existing).free / _GIB


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """List our cgroup (version 1 or 2) and those above it, any of which may set a limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                yield root / "sys/fs/cgroup" / (controllers and controller) / folder


def _numbers(file: Path) -> list[int]:
    """The file's numbers. "max" and -1, which mean no limit, are left out."""
    return [int(word) for word in _read(file).split() if word.isdigit()]


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
