"""Which of a wheel's Python files a scan keeps, for `check` to see what an import loads."""

import re
from itertools import repeat

from stringzilla import contains, find

from prodwheels.archive import Member
from prodwheels.binary import ParseBudget
from prodwheels.wheelset.contents import installed_path

_MAX_SOURCE = 1 << 20
_SOURCE_BYTE_COST = 8  # It may be parsed, which is slow.
# The functions that open a library by its file's name, and cuda.pathfinder's, which takes "cublas".
OPENERS = ("CDLL", "PyDLL", "LoadLibrary", "load_library", "load_op_library", "dlopen")
PATHFINDER = "load_nvidia_dynamic_lib"
_LOADING_WORDS = tuple(map(str.encode, (*OPENERS, PATHFINDER, "preload", "_rocm_init", "rocm_sdk")))
_REGISTRIES = ("/_dist_info.py", "rocm_sdk/_registry.py")
_CALLS = tuple(f"{name}(".encode() for name in (*OPENERS, PATHFINDER))
_CALL = re.compile(rb"\b(?:%s)" % b"|".join(map(re.escape, _CALLS)))


def is_python_file(member: Member) -> bool:
    return member.size <= _MAX_SOURCE and member.name.endswith(".py")


def text_to_keep(member: Member, text: bytes, budget: ParseBudget) -> bytes | None:
    name = installed_path(member.name)
    is_top = name.partition("/")[2] == "__init__.py"
    if is_top or name.endswith(_REGISTRIES) or any(map(contains, repeat(text), _LOADING_WORDS)):
        budget.spend(_SOURCE_BYTE_COST * len(text))
        return text
    return None


def opens_libraries(text: bytes) -> bool:
    """Whether source code calls something that opens a library."""
    # The pattern has no fixed start, so it is slow: it starts where the first call may be.
    places = [place for place in map(find, repeat(text), _CALLS) if place >= 0]
    return bool(places and _CALL.search(text, min(places)))
