"""Optional parts: GPU code that serves only some GPUs by design.

A GPU without an optional part loses one capability. Any other GPU code is essential. The runtime's
parts are in recipes/runtime-parts.toml, and a package's own are in its recipe.
"""

import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from prodwheels import resources


class Part(NamedTuple):
    """A name, and the fields of `recipe.OptionalPart`."""

    name: str
    provides: str
    files: tuple[str, ...]
    kernels: tuple[str, ...] = ()
    needs_data: bool = False
    targets: tuple[str, ...] = ("*",)
    feature: str = ""

    def names(self, path: str) -> bool:
        """Whether `files` matches a library's name, or a folder that kernel data is in."""
        steps = path.split("/")
        steps = steps[-1:] if ".so" in steps[-1] else steps
        return any(fnmatchcase(step, glob) for step in steps for glob in self.files)

    def is_meant_for(self, processor: str) -> bool:
        return any(fnmatchcase(processor, glob) for glob in self.targets)

    def absence(self, gpus: Iterable[object]) -> str:
        """What the user is told, by every command, of GPUs that go without it."""
        listed = ", ".join(dict.fromkeys(map(str, gpus))) or "every GPU"
        return f"{listed} will lack {self.provides} ({self.name})"


def part_of(path: str, parts: Iterable[Part] | None = None) -> Part | None:
    """The optional part that a whole library or folder of kernel data belongs to, if any."""
    known = bundled_parts() if parts is None else parts
    return next((part for part in known if not part.kernels and part.names(path)), None)


def parts_inside(library: str, parts: Iterable[Part] | None = None) -> list[Part]:
    """The optional parts that are some of this library's kernels, in the order to try them."""
    known = bundled_parts() if parts is None else parts
    return [part for part in known if part.kernels and part.names(library)]


@cache
def runtime_parts() -> tuple[Part, ...]:
    return _read(resources.recipes_dir() / "runtime-parts.toml")


@cache
def bundled_parts() -> tuple[Part, ...]:
    """The runtime's and the bundled recipes', read without the wait for pydantic."""
    recipes = sorted(resources.recipes_dir().glob("*/recipe.toml"))
    return (*runtime_parts(), *(part for file in recipes for part in _read(file)))


def _read(file: Path) -> tuple[Part, ...]:
    text = file.read_text("utf-8")
    tables = tomllib.loads(text).get("parts", {}) if "[parts." in text else {}
    return tuple(_part(name, table) for name, table in tables.items())


def _part(name: str, table: dict[str, Any]) -> Part:
    fields: dict[str, Any] = {
        key.replace("-", "_"): tuple(value) if isinstance(value, list) else value
        for key, value in table.items()
    }
    return Part(name, **fields)
