"""The code of a library that was split into kpack archives, as the runtime would find it."""

import posixpath
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from prodwheels.binary import KpackReference
from prodwheels.wheelset.contents import GpuCode, KernelData


class SplitCode(NamedTuple):
    code: GpuCode
    # Archives that the runtime takes instead of a fuller one, by the code that they are named for.
    stubs: Mapping[str, str]


def split_code(
    reference: KpackReference, path: str, data: Iterable[tuple[str, KernelData]]
) -> SplitCode:
    """Put a library's code together again. It and each archive have their installed path."""
    folder = posixpath.dirname(path)
    patterns = [posixpath.normpath(posixpath.join(folder, glob)) for glob in reference.globs]
    fat_binaries: dict[str, dict[str, int]] = {}
    keys: dict[str, set[str]] = {}
    for archive, found in data:
        if found.kpack and any(fnmatchcase(archive, pattern) for pattern in patterns):
            keys[archive] = {k for k in found.kpack if k.partition("#")[0] == reference.name}
            for key in (key for key in found.kpack if key in keys[archive]):
                fat_binaries.setdefault(key, {}).update(found.kpack[key])
    code = GpuCode()
    for sizes in fat_binaries.values():
        code.add(list(sizes.items()))
    stubs: dict[str, str] = {}
    for search_path in reference.search_paths:
        stubs |= _stubs(posixpath.normpath(posixpath.join(folder, search_path)), keys)
    return SplitCode(code, stubs)


def _stubs(search_path: str, keys: Mapping[str, set[str]]) -> dict[str, str]:
    """The runtime opens the archive that names most of the GPU's settings, and looks no further."""
    before, placeholder, after = search_path.partition("@GFXARCH@")
    named = {
        archive.removeprefix(before).removesuffix(after): archive
        for archive in keys
        if placeholder and archive.startswith(before) and archive.endswith(after)
    }
    return {
        code: archive
        for code, archive in named.items()
        if (general := named.get(code.partition(":")[0])) and keys[general] - keys[archive]
    }
