"""Which library a process crashed in."""

import re
from collections.abc import Iterable
from pathlib import Path

# Runs in the interpreter under test, which has no prodwheels to import it from.
CRASH_RECORDER = Path(__file__).with_name("crash_recorder.py")

# On the stack of every crash, and never the cause of one.
_BYSTANDER = re.compile(
    r"/(python[\d.]*t?|ld-[^/]*|lib(c|dl|m|pthread|ffi|gcc_s|stdc\+\+|python[\d.]*t?)[.-][^/]*)$"
    r"|/lib-dynload/"
)


def first_suspect(stack: Iterable[str]) -> str:
    """The innermost file of a native stack that is not the interpreter's or the C runtime's."""
    return next((path for path in stack if not _BYSTANDER.search(path)), "")
