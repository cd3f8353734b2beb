"""Which symbols with no version the libraries outside the set may be taken to define."""

import ctypes
import re
from collections.abc import Iterable
from functools import cache

from prodwheels import manylinux

# Every interpreter has these in its global scope.
_ALWAYS = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libutil.so.1", "librt.so.1")
# The C and C++ runtimes export much the same names everywhere, so this machine's copy can tell.
_ASKED_HERE = frozenset(
    (*_ALWAYS, "libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1", "libz.so.1", "libresolv.so.2")
)
_BY_PREFIX = {"libcuda.so.1": re.compile("cu[A-Z]"), "libnvidia-ml.so.1": re.compile("nvml")}
_PYTHON = re.compile("_?Py")


def may_define(externals: Iterable[str], symbol: str) -> bool:
    """Whether a system library may define a symbol.

    True also where it cannot be told, as for a library that is allowed or missing.
    """
    return bool(_PYTHON.match(symbol)) or any(
        _may_define(name, symbol) for name in (*_ALWAYS, *externals)
    )


def _may_define(name: str, symbol: str) -> bool:
    if name in _BY_PREFIX:
        return bool(_BY_PREFIX[name].match(symbol))
    if name not in _ASKED_HERE:
        is_loader = name.startswith("ld") and manylinux.is_system_library(name)
        return not is_loader  # The loader's symbols are found through libc.
    library = _open(name)
    try:
        return library is None or library[symbol] is not None
    except (AttributeError, ValueError):
        return False


@cache
def _open(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None
