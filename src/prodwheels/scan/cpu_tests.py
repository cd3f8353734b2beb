"""Whether a binary that has newer instructions asks the CPU before it runs them."""

import re
from typing import IO

from prodwheels.binary import FormatError, section_region
from prodwheels.wheelset.contents import Binary

# Whoever picks AVX code as it runs must ask whether the kernel saves those registers.
_XGETBV = b"\x0f\x01\xd0"
# Two bytes also occur by chance, so they count only just after eax is given a leaf of features.
_CPUID, _LEAF = b"\x0f\xa2", re.compile(rb"\xb8[\x01\x07]\0\0\0")
_ASKED_OF_OTHERS = frozenset(("__cpu_model", "__cpu_indicator_init", "__x86_get_cpu_feature_leaf"))
_FIRST_LEVEL_WITH_AVX = 3


def has_unguarded_avx(binary: Binary, file: IO[bytes]) -> bool:
    """Whether its ELF note tells of AVX or later, and nothing in it tests for that."""
    text = binary.elf.section(".text")
    if binary.elf.x86_level_used < _FIRST_LEVEL_WITH_AVX or not binary.symbols or not text:
        return False
    try:
        if any(symbol.name in _ASKED_OF_OTHERS for symbol in binary.symbols.undefined()):
            return False
        # A test that is cut in two by a chunk's end would cost no more than a needless warning.
        return not any(map(_tests_the_cpu, section_region(file, text).chunks()))
    except FormatError:
        return False  # The scan tells of damage.


def _tests_the_cpu(code: bytes) -> bool:
    calls = (found.start() for found in re.finditer(_CPUID, code))
    return _XGETBV in code or any(_LEAF.search(code, max(at - 16, 0), at) for at in calls)
