"""C++ symbols as their source spells them."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from prodwheels import process

_MANGLED = re.compile(r"(?<![\w/.-])_Z\w{1,4000}(?![\w/-])", re.ASCII)
_STRING = "basic_string<char, std::char_traits<char>, std::allocator<char> >"
_BATCH = 200
_TIMEOUT_SECONDS = 10

# libstdc++'s demangler, which unlike c++filt is on every machine. It runs in a child with little
# time, because a short name from a wheel can expand to gigabytes.
_DEMANGLE = """
import ctypes, resource, sys
demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
demangle.restype = ctypes.c_char_p
resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
for name in sys.argv[1:]:
    print((demangle(name.encode(), None, None, None) or b"")[:65536].decode(), flush=True)
"""


def demangled(texts: Iterable[str], longest: int | None = None) -> list[str]:
    """The texts with each C++ symbol demangled, and cut to `longest` characters.

    A name that cannot be demangled stays as it is.
    """
    texts = list(texts)
    spelled = dict(_spellings(sorted({name for text in texts for name in _MANGLED.findall(text)})))

    def spell(match: re.Match[str]) -> str:
        name = spelled.get(match[0]) or match[0]
        name = name.replace(f"{_STRING} >", "string>").replace(_STRING, "string")
        return name if longest is None or len(name) <= longest else f"{name[: longest - 3]}..."

    return [_MANGLED.sub(spell, text) for text in texts]


def _spellings(names: list[str]) -> Iterator[tuple[str, str]]:
    with suppress(process.ProcessError):
        for start in range(0, len(names), _BATCH):
            batch = names[start : start + _BATCH]
            command = [sys.executable, "-I", "-S", "-c", _DEMANGLE, *batch]
            env = process.own_environment()
            result = process.run(command, env=env, timeout=_TIMEOUT_SECONDS, check=False)
            yield from zip(batch, result.stdout.splitlines(), strict=False)
            if result.returncode:
                return
