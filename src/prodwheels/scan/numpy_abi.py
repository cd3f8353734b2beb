"""Which NumPy's headers a binary was compiled with."""

from typing import IO

from prodwheels.binary import FormatError
from prodwheels.scan import search
from prodwheels.wheelset.contents import Binary

# NumPy's `import_array` is compiled into its user, with the same complaint in every version.
_IMPORT_ARRAY = ("module compiled against ABI version",)
# Old Cython need not call that, but compares the size of a dtype, which NumPy 2 changed.
_CYTHON = ("numpy.core.multiarray failed to import", "size changed, may indicate binary")
_SINCE_NUMPY_2 = "numpy._core"


def numpy_abi(binary: Binary, file: IO[bytes]) -> int:
    """The NumPy that a module was built for: 1 or 2, or 0 if it does not use the C API."""
    try:
        calls = binary.symbols.undefined() if binary.symbols else ()
        if all(symbol.name != "PyImport_ImportModule" for symbol in calls):
            return 0
        wanted = (*_IMPORT_ARRAY, *_CYTHON, _SINCE_NUMPY_2)
        found = search.find_all(search.constant_chunks(file, binary.elf), wanted)
    except FormatError:
        return 0  # The scan tells of damage.
    if not (found.issuperset(_IMPORT_ARRAY) or found.issuperset(_CYTHON)):
        return 0
    return 2 if _SINCE_NUMPY_2 in found else 1
