"""Leaving machine code out of a spooled library loses nothing else."""

import struct

import pytest

from prodwheels.archive import WheelReader
from prodwheels.scan.spool import spooled
from support.native import compile_library, make_wheel

CODE = b"\x90" * (4 << 20)
SOURCE = f"""
__asm__(".text\\n.fill {9 * len(CODE)}, 1, 0x90");
const char mark[] = "a mark in the data";
"""


def without_sections(data):
    return data[:0x28] + bytes(8) + data[0x30:0x3C] + struct.pack("<HH", 0, 0) + data[0x40:]


@pytest.mark.parametrize(
    ("layout", "edit", "keeps_code"),
    [
        ("separate-code", bytes, False),
        ("noseparate-code", bytes, True),
        ("separate-code", without_sections, True),
    ],
)
def test_code_is_left_out_only_where_it_is_known_to_be_code(tmp_path, layout, edit, keeps_code):
    library = compile_library(tmp_path / "libbig.so", SOURCE, flags=[f"-Wl,-z,{layout}"])
    data = edit(library.read_bytes())
    with WheelReader(make_wheel(tmp_path, "app", {"app/libbig.so": data})) as wheel:
        member = wheel.member("app/libbig.so")
        chunks = wheel.chunks(member, verify=True)
        with spooled(wheel, member, next(chunks), chunks) as file:
            file.seek(0)
            copy = file.read()

    assert len(copy) == len(data)
    assert b"a mark in the data" in copy
    assert (copy == data) == (CODE in copy) == keeps_code
