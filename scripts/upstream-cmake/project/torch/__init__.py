"""Loads native code as torch does: after the hook that `repair` writes for ROCm."""

try:
    from . import _rocm_init
except ImportError:
    pass
else:
    _rocm_init.initialize()

from torch._C import launch

__all__ = ["launch"]
