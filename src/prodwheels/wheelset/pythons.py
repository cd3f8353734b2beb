"""Which versions of CPython an installer would put a wheel on."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags

if TYPE_CHECKING:
    from prodwheels.interpreters import Interpreter

_FIRST_FREE_THREADED = 13
_LAST = 30  # It stands for those that are yet to come.
_PATCHES = (99, *range(25))


class Python(NamedTuple):
    minor: int
    is_free_threaded: bool = False

    def __str__(self) -> str:
        return f"3.{self.minor}{'t' if self.is_free_threaded else ''}"


_PYTHONS = [
    *(Python(minor) for minor in range(6, _LAST + 1)),
    *(Python(minor, True) for minor in range(_FIRST_FREE_THREADED, _LAST + 1)),
]


def python_of(interpreter: "Interpreter") -> Python:
    return Python(interpreter.release[1], interpreter.is_free_threaded)


@lru_cache(maxsize=256)
def admitted_pythons(tags: frozenset[Tag], requires_python: str = "") -> frozenset[Python]:
    """Those that both the tags and Requires-Python admit. Empty for another interpreter's wheel."""
    pairs = {(tag.interpreter, tag.abi) for tag in tags}
    pythons = _PYTHONS
    if all(abi.startswith("cp") for _, abi in pairs):  # The others' tags are slow to list.
        pythons = [python for python in pythons if any(abi == _abi(python) for _, abi in pairs)]
    tagged = (python for python in pythons if _accepted(python) & pairs)
    return frozenset(python for python in tagged if _meets(requires_python, python.minor))


def describe_pythons(pythons: Iterable[Python]) -> str:
    """As in "3.9, 3.11 to 3.13" or "3.10 and later"."""
    given = sorted(pythons)
    minors = [python.minor for python in given if not python.is_free_threaded]
    firsts = [minor for minor in minors if minor - 1 not in minors]
    lasts = [minor for minor in minors if minor + 1 not in minors]
    return ", ".join(map(_span, firsts, lasts)) or ", ".join(map(str, given))


def _span(first: int, last: int) -> str:
    if last == _LAST:
        return f"3.{first} and later"
    return f"3.{first}" if first == last else f"3.{first} to 3.{last}"


@cache
def _accepted(python: Python) -> frozenset[tuple[str, str]]:
    """The interpreter and ABI tags that a Python installs."""
    version, name = (3, python.minor), f"cp3{python.minor}"
    tags = (
        *cpython_tags(version, [_abi(python)], ["any"]),
        *compatible_tags(version, name, ["any"]),
    )
    return frozenset((tag.interpreter, tag.abi) for tag in tags)


def _abi(python: Python) -> str:
    suffix = "t" if python.is_free_threaded else "m" if python.minor < 8 else ""
    return f"cp3{python.minor}{suffix}"


@lru_cache(maxsize=1024)
def _meets(requires_python: str, minor: int) -> bool:
    try:
        specifiers = SpecifierSet(requires_python)
        return any(specifiers.contains(f"3.{minor}.{patch}") for patch in _PATCHES)
    except ValueError:
        return True  # As pip does, with a warning.
