"""Which NumPy's headers a binary was compiled with."""

from typing import IO

from prodwheels.binary import FormatError
from prodwheels.scan import search
from prodwheels.wheelset.contents import Binary

# NumPy's `import_array` is compiled into its user. It takes a capsule from a module that NumPy 2
# renamed, and has the same complaint in every version.
_CALLS = frozenset(("PyCapsule_GetPointer", "PyImport_ImportModule"))
_COMPLAINT = "module compiled against ABI version"
_NEW_MODULE = "numpy._core._multiarray_umath"


def numpy_abi(binary: Binary, file: IO[bytes]) -> int:
    """1 or 2, or 0 if it does not use NumPy's C API."""
    try:
        if not binary.symbols or not _CALLS.issubset(s.name for s in binary.symbols.undefined()):
            return 0
        found = search.find_all(search.constant_chunks(file, binary.elf), (_COMPLAINT, _NEW_MODULE))
    except FormatError:
        return 0  # The scan tells of damage.
    return 0 if _COMPLAINT not in found else 2 if _NEW_MODULE in found else 1
