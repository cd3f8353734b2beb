"""AMD gfx and NVIDIA sm targets."""

from prodwheels.targets.model import BACKENDS, Backend, Cpu, Gfx, Sm, Target
from prodwheels.targets.parse import by_backend, parse_targets, split_words

__all__ = [
    "BACKENDS",
    "Backend",
    "Cpu",
    "Gfx",
    "Sm",
    "Target",
    "by_backend",
    "parse_targets",
    "split_words",
]
