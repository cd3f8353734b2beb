"""The row for `rocm_sdk`: what it adds to every `import torch`."""

import json
import subprocess
import sys
import venv
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import Bench, Cost, Outcome, Row

# The list in torch's hook, each name with the libraries that it links. Empty libraries stand in
# for ROCm's, whose own loading costs both sides the same.
_LIBRARIES = {
    "amd_comgr": (),
    "amd_smi": (),
    "amdhip64": ("amd_comgr",),
    "hiprtc": ("amd_comgr",),
    "hipblas": ("amdhip64",),
    "hipfft": ("amdhip64", "hiprtc"),
    "hiprand": ("amdhip64",),
    "hipsparse": ("amdhip64",),
    "hipsparselt": ("amdhip64", "hipsparse"),
    "hipsolver": ("amdhip64", "hipblas", "hipsparse"),
    "hipblaslt": ("amdhip64",),
    "miopen": ("amdhip64", "amd_comgr", "hiprtc", "hipblas", "hipblaslt"),
    "hipdnn": ("amdhip64",),
    "rocm_sysdeps_liblzma": (),
    "rocm-openblas": (),
    "rocm_smi64": (),
    "rocprofiler-sdk": ("amd_comgr", "rocm_sysdeps_liblzma"),
    "rocprofiler-sdk-roctx": (),
    "roctracer64": (),
    "roctx64": (),
    "rccl": ("amdhip64", "rocm_smi64", "roctx64"),
    "hipfile": ("amdhip64",),
}
_VERSION = "7.1.0"
_MOST_EXTRA_MS = 3
_RUNS = 101

# Timed inside the child: the interpreter's own start would drown the difference.
_TIMED = """
import time
wall, cpu = time.perf_counter(), time.process_time()
{code}
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
with open("/proc/self/status") as status:
    peak = next(line for line in status if line.startswith("VmHWM"))
print([wall, cpu, int(peak.split()[1]) * 1024 / 1e6])
"""
_OURS = f"""
import rocm_sdk
rocm_sdk.initialize_process(preload_shortnames={list(_LIBRARIES)}, check_version="{_VERSION}")
"""
_BARE = "import ctypes\nhandles = [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in {paths}]"


def rows(bench: Bench) -> Iterator[Row]:
    name = f"import rocm_sdk, preload {len(_LIBRARIES)} libraries"
    yield Row(name, "a bare ctypes loop", lambda: _preload(bench))


def _preload(bench: Bench) -> Outcome:
    python = _installed(bench)
    paths = [str(next(python.parents[1].rglob(f"lib{name}.so.1"))) for name in _LIBRARIES]
    # In turns, so that a change in the machine's load falls on both.
    pairs = [(_time(python, _OURS), _time(python, _BARE.format(paths=paths))) for _ in range(_RUNS)]
    ours, bare = (min(costs, key=lambda cost: cost.wall) for costs in zip(*pairs, strict=True))
    best = (ours.wall - bare.wall) * 1000
    usual = median(one.cpu - other.cpu for one, other in pairs) * 1000
    note = f"{best:+.2f} ms between the best of {_RUNS} runs; median {usual:+.2f} ms of CPU"
    missed = [f"at most {_MOST_EXTRA_MS} ms more"] if best > _MOST_EXTRA_MS else []
    return Outcome(ours, bare, note=note, missed=missed)


def _time(python: Path, code: str) -> Cost:
    command = [python, "-I", "-W", "error", "-c", _TIMED.format(code=code)]
    return Cost(*json.loads(subprocess.check_output(command)))


def _installed(bench: Bench) -> Path:
    """The interpreter of an environment that has the SDK, with bytecode as pip writes it."""
    prefix, wheels, root = (bench.folder(name) for name in ("prefix", "wheels", "venv"))
    (prefix / "lib").mkdir()
    for name, needs in _LIBRARIES.items():
        flags = ["-shared", f"-Wl,-soname,lib{name}.so.1,--no-as-needed", "-o", f"lib{name}.so.1"]
        command = ["gcc", *flags, *(f"lib{need}.so.1" for need in needs), "-xc", "/dev/null"]
        subprocess.run(command, cwd=prefix / "lib", check=True)
    bench.ours("sdk", "--prefix", prefix, "--sdk-version", _VERSION, "--output-dir", wheels)
    venv.create(root, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", root / "bin/python", "install", "--quiet"]
    subprocess.run([*pip, "--no-index", "--find-links", wheels, "rocm[libraries]"], check=True)
    return root / "bin/python"
