"""Whether a binary has AVX instructions, and runs them without asking the CPU first."""

import re
from typing import IO

from prodwheels.binary import FormatError, Region, section_region
from prodwheels.wheelset.contents import Binary

FIRST_LEVEL_WITH_AVX = 3
# Compilers end each stretch of AVX code with vzeroupper. After 0x83 the bytes are an addition.
_VZEROUPPER = re.compile(rb"\xc5(?<!\x83\xc5)\xf8\x77")
_MAX_SEARCHED = 8 << 20
# Whoever picks AVX code as it runs must ask whether the kernel saves those registers.
_XGETBV = b"\x0f\x01\xd0"
# Two bytes also occur by chance, so they count only just after eax is given a leaf of features.
_CPUID, _LEAF = b"\x0f\xa2", re.compile(rb"\xb8[\x01\x07]\0\0\0")
# Another library's answer, as libgcc's `__cpu_model` is.
_ASKED_OF_OTHERS = re.compile(r"(has|have)_?avx|cpu_?(model|feature|id|info|capab)", re.IGNORECASE)
# One of several builds, among which its package chooses.
_NAMED_FOR_A_CPU = re.compile(r"avx|haswell|skylake|x86.64.v[34]", re.IGNORECASE)


def has_unguarded_avx(binary: Binary, file: IO[bytes]) -> bool:
    """Whether it uses x86-64-v3 or later, and nothing in it tests for that."""
    text = binary.elf.section(".text")
    if binary.elf.machine != "x86_64" or not (binary.symbols and text):
        return False
    try:
        code = section_region(file, text)
        if not _uses_avx(binary, code) or _NAMED_FOR_A_CPU.search(binary.path):
            return False
        if any(_ASKED_OF_OTHERS.search(symbol.name) for symbol in binary.symbols.undefined()):
            return False
        # A test that is cut in two by a chunk's end would cost no more than a needless warning.
        return not any(map(_tests_the_cpu, code.chunks()))
    except FormatError:
        return False  # The scan tells of damage.


def _uses_avx(binary: Binary, code: Region) -> bool:
    """The linker drops the note unless every object has one, so a module's code is searched too."""
    if binary.elf.x86_level_used:
        return binary.elf.x86_level_used >= FIRST_LEVEL_WITH_AVX
    if code.size > _MAX_SEARCHED or not binary.symbols or b"PyInit_" not in binary.symbols.names:
        return False
    by_chance = code.size >> 20
    return sum(len(_VZEROUPPER.findall(chunk)) for chunk in code.chunks()) > by_chance


def _tests_the_cpu(code: bytes) -> bool:
    calls = (found.start() for found in re.finditer(_CPUID, code))
    return _XGETBV in code or any(_LEAF.search(code, max(at - 16, 0), at) for at in calls)
