"""The machine, and virtual environments on it."""

from prodwheels.environment.machine import free_disk_gib, usable_cores, usable_memory_gib
from prodwheels.environment.venv import Venv, isolated_environment, pip_command

__all__ = [
    "Venv",
    "free_disk_gib",
    "isolated_environment",
    "pip_command",
    "usable_cores",
    "usable_memory_gib",
]
