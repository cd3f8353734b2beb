"""Readers of ELF files and of the GPU code in them. They run nothing and trust no size."""

from prodwheels.binary.elf import Elf, is_elf, read_elf
from prodwheels.binary.layout import ELF_MAGIC, Section, Segment
from prodwheels.binary.region import FormatError, Region, UnsupportedFormat
from prodwheels.binary.symbols import Symbol, Symbols, read_symbols

__all__ = [
    "ELF_MAGIC",
    "Elf",
    "FormatError",
    "Region",
    "Section",
    "Segment",
    "Symbol",
    "Symbols",
    "UnsupportedFormat",
    "is_elf",
    "read_elf",
    "read_symbols",
]
