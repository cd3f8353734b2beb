"""AMD's kpack archives, which hold the code objects that were split out of libraries."""

import re
from dataclasses import dataclass
from struct import Struct
from typing import Any

from prodwheels.binary.budget import ParseBudget
from prodwheels.binary.region import FormatError, Region, UnsupportedFormat

KPACK_MAGIC = b"KPAK"
KPACK_SECTION = ".rocm_kpack_ref"

_HEADER = Struct("<4xIQ")  # Version, offset of the table of contents.
_MAX_TABLE = 16 << 20
_BYTE_COST = 64  # One byte of MessagePack can be a whole dict.


@dataclass(frozen=True)
class KpackReference:
    """A split library's name in the archives, and where it looks for them."""

    name: str
    search_paths: tuple[str, ...]  # From the library's folder; @GFXARCH@ stands for a target.

    @property
    def globs(self) -> list[str]:
        """Its archives, for any target. Early splits name a manifest that lists those beside it."""
        return [re.sub(r"@GFXARCH@|[^/]*\.kpm$", "*", path) for path in self.search_paths]


def read_kpack(archive: Region, allowance: ParseBudget | None = None) -> dict[str, dict[str, int]]:
    """Code sizes by target, for each key: a library's name, then `#N` for its Nth fat binary."""
    version, offset = archive.unpack(_HEADER, 0, "the kpack header")
    if version != 1:
        raise UnsupportedFormat(f"the kpack archive has version {version}")
    what = "the kpack table of contents"
    contents = _unpack(archive.part(offset, archive.size - offset, what), what, allowance)
    try:
        return {
            str(key): {str(t): int(code.get("original_size", 0)) for t, code in targets.items()}
            for key, targets in contents["toc"].items()
        }
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise FormatError(f"{what} has an unknown shape") from error


def read_kpack_reference(section: Region, allowance: ParseBudget | None = None) -> KpackReference:
    what = f"the {KPACK_SECTION} section"
    match _unpack(section, what, allowance):
        case {"kernel_name": str(name), "kpack_search_paths": list(paths)}:
            if all(isinstance(path, str) for path in paths):
                return KpackReference(name, tuple(paths))
    raise UnsupportedFormat(f"{what} has an unknown shape")


def _unpack(region: Region, what: str, allowance: ParseBudget | None) -> Any:
    import msgpack  # Slow to import, and seldom needed.

    if region.size > _MAX_TABLE:
        raise UnsupportedFormat(f"{what} is too large to read, at {region.size} bytes")
    if allowance:
        allowance.spend(_BYTE_COST * region.size)
    unpacker = msgpack.Unpacker(max_buffer_size=max(region.size, 1))
    unpacker.feed(region.peek(0, region.size))
    try:
        return unpacker.unpack()
    except (msgpack.UnpackException, TypeError, ValueError) as error:
        raise FormatError(f"{what} is not valid MessagePack") from error
