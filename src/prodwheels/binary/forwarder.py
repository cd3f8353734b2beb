"""A library with no code that only needs another, so that dlopen finds it by a second name.

Wheels cannot hold links, and a copy would be loaded twice. dlsym on a handle also searches
what the library needs, so this one answers for its target. It is written, not linked, because
neither `sdk` nor `repair` needs a compiler.
"""

from pathlib import Path
from struct import pack

from prodwheels.binary import dynamic as dt
from prodwheels.binary.layout import PT_DYNAMIC, PT_GNU_STACK, PT_LOAD

_HEADER_SIZE, _SEGMENT_SIZE, _SYMBOL_SIZE, _READ_WRITE = 64, 56, 24, 6


def forwarding_library(target: Path, soname: str, search_path: str, label: str = "") -> bytes:
    """A 64-bit library for the same machine as `target`, which it finds on `search_path`.

    It has no SONAME. `label` only keeps two forwarders to one library from being the same bytes.
    """
    strings = "\0".join(("", *filter(None, (soname, search_path, label)), "")).encode()
    symbols = _HEADER_SIZE + 3 * _SEGMENT_SIZE
    tables = bytes(_SYMBOL_SIZE) + pack("<4I", 1, 1, 0, 0)  # The null symbol, and its hash table.
    dynamic_at = symbols + len(tables)
    entries = {
        dt.DT_NEEDED: 1,
        dt.DT_RPATH: len(soname.encode()) + 2,
        dt.DT_SYMTAB: symbols,
        dt.DT_SYMENT: _SYMBOL_SIZE,
        dt.DT_HASH: symbols + _SYMBOL_SIZE,
        dt.DT_STRSZ: len(strings),
        dt.DT_STRTAB: dynamic_at + 8 * 16,
        0: 0,
    }
    dynamic = b"".join(pack("<QQ", tag, value) for tag, value in entries.items())
    segments = (
        _segment(PT_LOAD, 0, dynamic_at + len(dynamic) + len(strings), 0x10000)
        + _segment(PT_DYNAMIC, dynamic_at, len(dynamic), 8)
        + _segment(PT_GNU_STACK, 0, 0, 16)
    )
    with target.open("rb") as file:
        model = file.read(_HEADER_SIZE)
    # The target's identity, type, machine and flags; our own tables.
    header = model[:24] + pack("<QQQ", 0, _HEADER_SIZE, 0) + model[48:52]
    header += pack("<6H", _HEADER_SIZE, _SEGMENT_SIZE, 3, 64, 0, 0)
    return header + segments + tables + dynamic + strings


def _segment(kind: int, offset: int, size: int, alignment: int) -> bytes:
    return pack("<IIQQQQQQ", kind, _READ_WRITE, offset, offset, offset, size, size, alignment)
