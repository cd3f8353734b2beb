"""What makes the shipped compiler work wherever the wheels are installed."""

import posixpath
from dataclasses import replace

from prodwheels.sdk.contents import Contents, DataFile
from prodwheels.sdk.inventory import Inventory
from prodwheels.sdk.prefix import LLVM

# The one place under ROCM_PATH where every clang looks.
BITCODE = "amdgcn/bitcode"
_HIPCC, _HIPCONFIG = "bin/hipcc", "bin/hipconfig"
_WRAPPER = """\
#!/usr/bin/env bash
# Build tools run this by its path, and it looks for clang where its packager kept it.
root=$(dirname "$(dirname "$(readlink -f "$0")")")
export HIP_PLATFORM="${{HIP_PLATFORM:-amd}}" HIP_CLANG_PATH="${{HIP_CLANG_PATH:-$root/{llvm}/bin}}"
export ROCM_PATH="${{ROCM_PATH:-$root}}" HIP_PATH="${{HIP_PATH:-$root}}"
exec -a "$0" "$root/{program}.real" "$@"
"""


def relocate_compiler(contents: Contents, inventory: Inventory) -> None:
    paths = contents.packages_by_path()
    if not any(path.startswith(f"{LLVM}/bin/") for path in paths):
        return
    contents.data += _bitcode_copies(contents)
    if _HIPCC in paths and f"{_HIPCC}.real" not in paths:
        hipcc = _wrap(contents, _HIPCC)
        if inventory.program_links.get(_HIPCONFIG) == _HIPCC:
            # One program is both, by the name that it is called by. Only a script of its own
            # can pass that on.
            del inventory.program_links[_HIPCONFIG]
            contents.data.append(replace(hipcc, path=_HIPCONFIG))
        elif _HIPCONFIG in paths:
            _wrap(contents, _HIPCONFIG)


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


def _wrap(contents: Contents, program: str) -> DataFile:
    sources = [binary.source for binary in contents.binaries if binary.path == program]
    sources += [data.source for data in contents.data if data.path == program]
    real, text = f"{program}.real", _WRAPPER.format(llvm=LLVM, program=program)
    for binary in contents.binaries:
        if binary.path == program:
            binary.path = real
    contents.data = [replace(d, path=real) if d.path == program else d for d in contents.data]
    contents.data.append(wrapper := DataFile("core", program, sources[0], text.encode()))
    return wrapper
