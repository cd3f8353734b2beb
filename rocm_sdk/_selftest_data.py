"""`rocm-sdk test`: a library that has an absolute path to its data is sent to the wheels."""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ._child import Outcome, run_python
from ._dist_info import ALL_LIBRARIES

_SYSTEM_PATH = re.compile(rb"/usr/(share|lib)(?:64|/\w+-linux-gnu)?/([\w./+-]+)(?=\0)")
# From an empty start, so that only what loading sets is printed. os.environ would not show it.
_VARIABLES_SET = """
import ctypes, os, rocm_sdk
os.environ.clear()
rocm_sdk.preload_libraries(sys.argv[1], rtld_global=False)
for entry in ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ"):
    if not entry:
        break
    print(os.fsdecode(entry))
"""


def data_outcomes(libraries: dict[str, str], timeout: float) -> Iterator[Outcome]:
    for name, entry in ALL_LIBRARIES.items():
        package = Path(entry.package.folder() or "")
        if name not in libraries or not os.path.isfile(libraries[name]):
            continue
        # Libraries are gigabytes: read only those that a folder is named after.
        folders = [path for top in ("lib", "share") for path in package.glob(f"{top}/*")]
        stem = entry.soname.lower()
        own = [f for f in folders if f.is_dir() and f.name.removeprefix("lib") in stem]
        if own and os.path.getsize(libraries[name]):
            with (
                open(libraries[name], "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image,
            ):
                if named := _shipped_data(image, package, own):
                    yield f"{name} finds its data", _failure(name, image, named, timeout)


def _shipped_data(image: mmap.mmap, package: Path, own: list[Path]) -> dict[Path, str]:
    """The folders of the wheels for which the library has an absolute path, and that path."""
    named = {}
    for match in _SYSTEM_PATH.finditer(image):
        path = package / match[1].decode() / match[2].decode()
        if path.exists() and any(path.is_relative_to(folder) for folder in own):
            named[(path if path.is_dir() else path.parent).resolve()] = match[0].decode()
    return named


def _failure(name: str, image: mmap.mmap, named: dict[Path, str], timeout: float) -> str:
    failure, printed = run_python(_VARIABLES_SET, [name], timeout)
    for variable, _, value in (line.partition("=") for line in printed.splitlines()):
        if value and Path(value).resolve() in named and image.find(variable.encode(), 0) >= 0:
            return ""
    folder, absolute = next(iter(named.items()))
    return failure or f"it looks in {absolute}, not in {folder}"
