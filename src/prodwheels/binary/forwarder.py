"""A library with no code that only needs another, so that dlopen finds it by a second name.

Wheels cannot hold links, and a copy would be loaded twice. dlsym on a handle also searches
what the library needs, so this one answers for its target. It is written, not linked, because
neither `sdk` nor `repair` needs a compiler.
"""

from pathlib import Path
from struct import pack

from prodwheels.binary import dynamic as dt
from prodwheels.binary.layout import PT_DYNAMIC, PT_GNU_STACK, PT_LOAD

HEADER_SIZE, _SEGMENT_SIZE, _SYMBOL_SIZE, _READ_WRITE = 64, 56, 24, 6


def can_forward(header: bytes) -> bool:
    """Whether the library that starts with these bytes is 64-bit and little-endian."""
    return header.startswith(b"\x7fELF\x02\x01")


def forwarding_library(target: Path, soname: str, search_path: str, label: str = "") -> bytes:
    """A 64-bit library for the same machine as `target`, which it finds on `search_path`.

    It has no SONAME. `label` only keeps two forwarders to one library from being the same bytes.
    """
    with target.open("rb") as file:
        header = file.read(HEADER_SIZE)
    return _library(header, {dt.DT_NEEDED: soname, dt.DT_RPATH: search_path}, label)


def alias_library(header: bytes, alias: str, needed: str, search_path: str = "") -> bytes:
    """A forwarder whose SONAME is `alias`, for the machine of the library with this header."""
    return _library(header, {dt.DT_NEEDED: needed, dt.DT_RPATH: search_path, dt.DT_SONAME: alias})


def _library(model: bytes, names: dict[int, str], label: str = "") -> bytes:
    strings, entries = b"\0", {}
    for tag, name in names.items():
        if name:
            entries[tag] = len(strings)
            strings += f"{name}\0".encode()
    strings += f"{label}\0".encode() if label else b""
    symbols = HEADER_SIZE + 3 * _SEGMENT_SIZE
    tables = bytes(_SYMBOL_SIZE) + pack("<4I", 1, 1, 0, 0)  # The null symbol, and its hash table.
    dynamic_at = symbols + len(tables)
    entries |= {
        dt.DT_SYMTAB: symbols,
        dt.DT_SYMENT: _SYMBOL_SIZE,
        dt.DT_HASH: symbols + _SYMBOL_SIZE,
        dt.DT_STRSZ: len(strings),
    }
    entries |= {dt.DT_STRTAB: dynamic_at + 16 * (len(entries) + 2), 0: 0}
    dynamic = b"".join(pack("<QQ", tag, value) for tag, value in entries.items())
    segments = (
        _segment(PT_LOAD, 0, dynamic_at + len(dynamic) + len(strings), 0x10000)
        + _segment(PT_DYNAMIC, dynamic_at, len(dynamic), 8)
        + _segment(PT_GNU_STACK, 0, 0, 16)
    )
    # The target's identity, type, machine and flags; our own tables.
    header = model[:24] + pack("<QQQ", 0, HEADER_SIZE, 0) + model[48:52]
    header += pack("<6H", HEADER_SIZE, _SEGMENT_SIZE, 3, 64, 0, 0)
    return header + segments + tables + dynamic + strings


def _segment(kind: int, offset: int, size: int, alignment: int) -> bytes:
    return pack("<IIQQQQQQ", kind, _READ_WRITE, offset, offset, offset, size, size, alignment)
