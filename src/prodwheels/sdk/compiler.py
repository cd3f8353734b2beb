"""What makes the shipped compiler work wherever the wheels are installed."""

import posixpath
from dataclasses import replace

from prodwheels.sdk.contents import Contents, DataFile
from prodwheels.sdk.inventory import Inventory
from prodwheels.sdk.prefix import LLVM

# The one place under ROCM_PATH where every clang looks.
BITCODE = "amdgcn/bitcode"
_HIPCC, _REAL_HIPCC, _HIPCONFIG = "bin/hipcc", "bin/hipcc.real", "bin/hipconfig"
_HIPCC_WRAPPER = f"""\
#!/bin/sh
# Build tools run this by its path, and hipcc looks for clang where its packager kept it.
root=$(dirname "$(dirname "$(readlink -f "$0")")")
export HIP_PLATFORM="${{HIP_PLATFORM:-amd}}" HIP_CLANG_PATH="${{HIP_CLANG_PATH:-$root/{LLVM}/bin}}"
export ROCM_PATH="${{ROCM_PATH:-$root}}" HIP_PATH="${{HIP_PATH:-$root}}"
exec "$root/{_REAL_HIPCC}" "$@"
"""


def relocate_compiler(contents: Contents, inventory: Inventory) -> None:
    paths = contents.packages_by_path()
    if any(path.startswith(f"{LLVM}/bin/") for path in paths):
        contents.data += _bitcode_copies(contents)
        if _HIPCC in paths and _REAL_HIPCC not in paths:
            _wrap_hipcc(contents)
            # One program may be both, by the name that it is called by. A script would drop that.
            if inventory.program_links.get(_HIPCONFIG) == _HIPCC:
                inventory.program_links[_HIPCONFIG] = _REAL_HIPCC


def _bitcode_copies(contents: Contents) -> list[DataFile]:
    folders = sorted(
        posixpath.dirname(data.path) for data in contents.data if data.path.endswith("/ocml.bc")
    )
    if not folders or BITCODE in folders:
        return []
    return [
        DataFile("core", f"{BITCODE}/{posixpath.basename(data.path)}", data.source)
        for data in contents.data
        if posixpath.dirname(data.path) == folders[0]
    ]


def _wrap_hipcc(contents: Contents) -> None:
    sources = [binary.source for binary in contents.binaries if binary.path == _HIPCC]
    sources += [data.source for data in contents.data if data.path == _HIPCC]
    for binary in contents.binaries:
        if binary.path == _HIPCC:
            binary.path = _REAL_HIPCC
    contents.data = [replace(d, path=_REAL_HIPCC) if d.path == _HIPCC else d for d in contents.data]
    contents.data.append(DataFile("core", _HIPCC, sources[0], _HIPCC_WRAPPER.encode()))
