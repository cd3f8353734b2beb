"""Starts a program of a platform package, for its console script.

The core and profiler wheels each carry this file as `_cli.py`, and they work without `rocm`.
"""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

# Asking about the GPU should never have to wait for the devel root.
_NO_DEVEL = ("amd-smi", "offload-arch", "rocm-smi", "rocm_agent_enumerator", "rocminfo")


def _package_path(package: str) -> Path:
    spec = find_spec(package)
    if not (spec and spec.origin):
        raise ModuleNotFoundError(f"{package} is missing. Install its wheel again.", name=package)
    return Path(spec.origin).parent


def _get_core_module_path() -> Path:
    return _package_path("_rocm_sdk_core")


def _devel_root() -> Path | None:
    if not (find_spec("rocm_sdk_devel") and find_spec("rocm_sdk")):
        return None
    from rocm_sdk._devel import devel_package, get_devel_root

    return get_devel_root() if devel_package() else None


def launch(package: str, program: str) -> None:
    """Become `program`: from the devel root if that wheel is installed, or else from `package`."""
    try:
        root = _package_path(package)
        if Path(program).name not in _NO_DEVEL:
            root = _devel_root() or root
        # Values left from another ROCm would mix its headers and compiler with these.
        environment = {
            "HIP_PLATFORM": "amd",
            **os.environ,
            # For `#!/usr/bin/env python3`, on a machine that has no other.
            "PATH": f"{os.environ.get('PATH', os.defpath)}:{Path(sys.executable).parent}",
            "ROCM_PATH": str(root),
            "HIP_PATH": str(root),
            "HIP_CLANG_PATH": str(root / "lib/llvm/bin"),
        }
        # Python ignores these, and the program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(root / program, [str(root / program), *sys.argv[1:]], environment)
    except (ImportError, OSError) as error:
        sys.exit(f"error: cannot start {program}: {error}")
