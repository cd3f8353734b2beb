"""Wheels to thin, and parsers of the tests' own for what is left of their CUDA code."""

import io
import struct

from elftools.elf.elffile import ELFFile

from prodwheels import api
from support.gpu_code import (
    cuda_fatbin,
    cuda_library,
)
from support.native import make_wheel
from support.repairing import contents

MAGIC = b"\x50\xed\x55\xba"
LIBRARY = "app/libapp.so"


def split(fatbin):
    """Each entry of a fat binary, header and all, by name."""
    assert fatbin.startswith(MAGIC)
    found, at = {}, 16
    while at < 16 + int.from_bytes(fatbin[8:16], "little"):
        kind, header, size, number = struct.unpack_from("<H2xIQ12xI", fatbin, at)
        name = f"{ {1: 'compute', 2: 'sm'}.get(kind, 'other') }_{number}"
        found[name] = fatbin[at : (at := at + header + size)]
    return found


def fatbin(*names):
    """One real cubin and one real PTX, under any numbers."""
    real, body = split(cuda_fatbin("sm_80", "compute_80")), b""
    for kind, number in (name.split("_") for name in names):
        entry = bytearray(real.get(f"{kind}_80", real["sm_80"]))
        struct.pack_into("<I", entry, 28, int(number))
        struct.pack_into("<H", entry, 0, {"compute": 1, "sm": 2}.get(kind, 64))
        body += entry
    return MAGIC + struct.pack("<HHQ", 1, 16, len(body)) + body


def fatbins(library, section=".nv_fatbin"):
    data = ELFFile(io.BytesIO(library)).get_section_by_name(section).data()
    return [split(data[at:]) for at in range(0, len(data), 8) if data.startswith(MAGIC, at)]


def cuda_wheel(folder, *lists, name="app", path=LIBRARY, files=None, **options):
    library = cuda_library(folder / path, *(fatbin(*one.split()) for one in lists))
    return make_wheel(folder / "whole", name, {path: library, **(files or {})}, **options)


def thin(wheel, targets):
    (made,) = api.thin([wheel], targets=targets, output_dir=wheel.parent.parent / "thin").wheels
    return made


def kept(made, path=LIBRARY):
    return [" ".join(one) for one in fatbins(contents(made.wheel)[path])]
