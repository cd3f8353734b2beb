"""Loads libraries of the SDK in a fresh process, and tells which files were mapped."""

import json
import os
from dataclasses import dataclass

from . import _LIBRARIES, _registry
from ._child import run_python
from ._dist_info import ALL_PACKAGES

_MARK = "rocm_sdk probe: "
_PRELOAD = f"""
import json, sys, warnings
import rocm_sdk
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    rocm_sdk.preload_libraries(*sys.argv[1:], rtld_global=False)
paths = {{name: rocm_sdk._loader.loaded_path(lib) for name, lib in rocm_sdk._ALL_CDLLS.items()}}
print("\\n{_MARK}" + json.dumps([paths, [str(warning.message) for warning in caught]]))
"""


@dataclass(frozen=True)
class Probe:
    failure: str
    paths: dict[str, str]  # By short name.
    warnings: list[str]


def installed_libraries() -> dict[str, str]:
    """The file that each library should be, for the packages that are installed."""
    folders = {name: entry.folder() for name, entry in ALL_PACKAGES.items()}
    return {
        name: os.path.join(folder, path)
        for name, (package, path, _, _) in _LIBRARIES.items()
        if (folder := folders[package])
    }


def sharing_a_process(libraries: dict[str, str]) -> list[str]:
    """The libraries that can be loaded into one process.

    Not the compiler's: comgr may have a clang of its own, and two in a process abort.
    """
    return [name for name in libraries if name in _registry.LIBRARIES]


def probe(names: list[str], timeout: float) -> Probe:
    failure, output = run_python(_PRELOAD, names, timeout)
    _, marked, report = output.rpartition(_MARK)
    if failure or not marked:
        return Probe(failure or "a library ended the process while it was loading", {}, [])
    return Probe("", *json.loads(report.splitlines()[0]))
