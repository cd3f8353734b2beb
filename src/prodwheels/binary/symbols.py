"""Dynamic symbols, kept as the file's own compact tables and decoded as they are asked for."""

import itertools
import sys
from array import array
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice, repeat
from operator import add, contains, getitem, not_
from struct import Struct, iter_unpack
from typing import IO, NamedTuple

from stringzilla import find

from prodwheels.binary import dynamic as dt
from prodwheels.binary.budget import ParseBudget
from prodwheels.binary.dynamic import Dynamic, Version
from prodwheels.binary.elf import Elf
from prodwheels.binary.layout import SHT_DYNSYM, read_header
from prodwheels.binary.region import FormatError, Region, UnsupportedFormat

_MAX_SYMBOLS = 4 << 20
_MAX_NAME_BYTES = 512 << 20
_MAX_NAME = 1 << 20
_MAX_NAME_SHARING = 16  # Linkers share name tails, but never on this scale.
_SYMBOL_COST = 256
_FEW = 32
_BATCH = 512
_FIRST_VERSION = 2  # glibc gives it to a reference with no version, even if it is hidden.
_BINDINGS = {1: "global", 2: "weak", 10: "unique"}
_DATA_TYPES = (1, 5, 6)  # OBJECT, COMMON, TLS.
_SHN_ABS = 0xFFF1
_STV_PROTECTED = 3
# The relocation that the initial-exec model leaves: an offset from the thread pointer.
_THREAD_OFFSET = {"x86_64": 18, "aarch64": 1030, "ppc64le": 73, "riscv64": 11, "loongarch64": 11}


class Symbol(NamedTuple):
    name: str
    binding: str  # "global", "weak" or "unique".
    is_data: bool
    address: int
    version: str  # Empty if it has none.
    library: str  # For an undefined symbol with a version: whom the version is needed from.
    hidden: bool  # An old version, which only a reference to that very version finds.
    protected: bool


@dataclass(frozen=True)
class Symbols:
    entries: bytes = b""
    names: bytes = b""
    version_numbers: bytes = b""
    versions: Mapping[int, Version] | None = None
    byte_order: str = "<"
    bits: int = 64
    # The entries of the thread-local variables that it reaches by the initial-exec model.
    initial_exec: frozenset[int] = frozenset()

    def undefined(self) -> Iterator[Symbol]:
        return iter(self._undefined)

    def defines(self, *names: str) -> set[str]:
        """Which of a few names it exports. Empty for damaged tables."""
        wanted = set(names)
        places = (start for name in wanted for start in self._places_of(name))
        # For many names, one walk through the table costs less than the searches.
        starts = set(islice(places, _BATCH)) if len(wanted) <= _FEW else None
        if starts is None or len(starts) == _BATCH:
            table = self._narrowed(wanted)
        else:
            is_wanted = map(starts.__contains__, self._name_starts() if starts else ())
            table = self._part(compress(itertools.count(), is_wanted))
        try:
            return {symbol.name for symbol in table._decode(defined=True, only=wanted)}
        except FormatError:
            return set()

    def static_tls_needs(self) -> tuple[bool, list[str]]:
        """Whether its own thread-local variables must be in static TLS, and which of others'."""
        others = list(self._part(filter(None, self.initial_exec)).undefined())
        return len(others) < len(self.initial_exec), [symbol.name for symbol in others]

    @cached_property
    def _undefined(self) -> tuple[Symbol, ...]:
        size = _entry_size(self.bits)
        sections = array("H", self.entries)[3 if self.bits == 64 else 7 :: size // 2]
        table = self._part(compress(itertools.count(), map(not_, sections)))
        return tuple(table._decode(defined=False, only=None))

    def exported(self, only: Container[str] | None = None) -> Iterator[Symbol]:
        """What other files can bind to; with `only`, just the symbols of those names."""
        table = self if only is None else self._narrowed(only)
        return table._decode(defined=True, only=only)

    def _narrowed(self, only: Container[str]) -> "Symbols":
        """The entries with these names, found with no loop in Python; or all, if a name is odd."""
        if not self.names.isascii():
            return self
        text, starts, room = self.names.decode(), self._name_starts(), self._room
        rows: list[int] = []
        for first in range(0, len(starts), _BATCH):
            batch = starts[first : first + _BATCH].tolist()
            ends = list(map(text.find, repeat("\0"), batch, map(add, batch, repeat(_MAX_NAME))))
            room -= sum(ends) - sum(batch)
            if min(ends) < 0 or room < 0:
                return self
            names = map(getitem, repeat(text), map(slice, batch, ends))
            rows += compress(itertools.count(first), map(contains, repeat(only), names))
        return self._part(rows)

    def _part(self, rows: Iterable[int]) -> "Symbols":
        size, chosen = _entry_size(self.bits), list(rows)
        entries = b"".join(self.entries[row * size : (row + 1) * size] for row in chosen)
        numbers = b"".join(self.version_numbers[2 * row : 2 * row + 2] for row in chosen)
        return replace(self, entries=entries, version_numbers=numbers)

    def _name_starts(self) -> "array[int]":
        starts = array("I", self.entries)[:: _entry_size(self.bits) // 4]
        if (self.byte_order == "<") != (sys.byteorder == "little"):
            starts.byteswap()
        return starts

    def _places_of(self, name: str) -> Iterator[int]:
        """Where the string table has a name, perhaps as the tail of another."""
        wanted, start = f"{name}\0".encode(errors="replace"), -1
        while name and (start := find(self.names, wanted, start + 1)) >= 0:
            yield start

    @property
    def _room(self) -> int:
        """How many bytes its symbols' names may add up to."""
        return _MAX_NAME + _MAX_NAME_SHARING * len(self.names)

    def _decode(self, defined: bool, only: Container[str] | None) -> Iterator[Symbol]:
        names, versions, wide = self.names, self.versions or {}, self.bits == 64
        rows = iter_unpack(self.byte_order + ("IBBHQ8x" if wide else "II4xBBH"), self.entries)
        numbers = iter_unpack(self.byte_order + "H", self.version_numbers)
        room = self._room
        for row, (number,) in zip(rows, numbers if versions else repeat((0,)), strict=False):
            start, info, other, section, address = row if wide else (row[0], *row[2:], row[1])
            if bool(section) != defined or info >> 4 not in _BINDINGS or other & 3 in (1, 2):
                continue
            end = names.find(0, start, start + _MAX_NAME)
            room -= end - start
            if end < 0 or room < 0:
                raise FormatError("a symbol's name is not inside the dynamic string table")
            name = names[start:end].decode("utf-8", "backslashreplace")
            if only is not None and name not in only:
                continue
            version = versions.get(number & 0x7FFF)
            if version and section == _SHN_ABS and version.name == name:
                continue  # The linker's marker for a version node.
            yield Symbol(
                name,
                _BINDINGS[info >> 4],
                info & 0xF in _DATA_TYPES,
                address,
                version.name if version else "",
                version.library if version else "",
                number > 0x8000 + _FIRST_VERSION,
                other & 3 == _STV_PROTECTED,
            )


def read_symbols(file: IO[bytes], elf: Elf, allowance: ParseBudget | None = None) -> Symbols:
    """Read the dynamic symbols.

    Raises FormatError for damaged tables, here or while they are decoded.
    """
    image = Region.whole(file)
    header, allowance = read_header(image), allowance or ParseBudget(image.size)
    dynamic = Dynamic(image, header, elf.segments)
    if dt.DT_SYMTAB not in dynamic.values:
        return Symbols()
    entry_size = _entry_size(header.bits)
    count, names = _count(dynamic, elf, entry_size, allowance), dynamic.string_table
    what = "the dynamic symbol table"
    entries = dynamic.table(dt.DT_SYMTAB, what).part(0, count * entry_size, what)
    if count > _MAX_SYMBOLS or names.size > _MAX_NAME_BYTES:
        raise UnsupportedFormat(f"{count} symbols with {names.size} bytes of names are too many")
    allowance.spend(count * _SYMBOL_COST + 2 * names.size)
    versions, numbers = {}, b""
    if dt.DT_VERSYM in dynamic.values:
        what = "the table of symbol versions"
        numbers = dynamic.table(dt.DT_VERSYM, what).read(0, 2 * count, what)
        versions = {v.number: v for v in (*dynamic.needed_versions(), *dynamic.defined_versions())}
    kind = _THREAD_OFFSET.get(elf.machine)
    initial_exec = (i for i in dynamic.relocated_symbols(kind) if i < count) if kind else ()
    return Symbols(
        entries.peek(0, entries.size),
        names.peek(0, names.size),
        numbers,
        versions,
        header.byte_order,
        header.bits,
        frozenset(initial_exec),
    )


def _entry_size(bits: int) -> int:
    return 24 if bits == 64 else 16


def _count(dynamic: Dynamic, elf: Elf, entry_size: int, allowance: ParseBudget) -> int:
    """The dynamic section has no count: take it from a section, or else from a hash table."""
    for section in elf.sections:
        if section.type == SHT_DYNSYM and section.address == dynamic.values[dt.DT_SYMTAB]:
            return section.size // entry_size
    what, word = "the symbol hash table", dynamic.header.struct("I")
    if dt.DT_HASH in dynamic.values:
        return int(dynamic.table(dt.DT_HASH, what).unpack(word, 4, what)[0])
    table = dynamic.table(dt.DT_GNU_HASH, what)
    buckets, first_hashed, filter_words = table.unpack(dynamic.header.struct("III"), 0, what)
    start = 16 + filter_words * dynamic.header.bits // 8
    heads = table.part(start, 4 * buckets, what)
    allowance.spend(8 * heads.size)
    last = max(_words(heads, word), default=0)
    if last < first_hashed:
        return int(first_hashed)
    chain = start + 4 * (buckets + last - first_hashed)
    rest = table.part(chain, min(table.size - chain, 4 * _MAX_SYMBOLS), what)
    for count, value in enumerate(_words(rest, word), last + 1):
        if value & 1:
            return count
        allowance.spend(32)
    raise FormatError(f"{what} does not end")


def _words(region: Region, word: Struct) -> Iterator[int]:
    for chunk in region.chunks():
        for (value,) in word.iter_unpack(chunk[: len(chunk) & ~3]):
            yield value
