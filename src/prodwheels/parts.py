"""Optional parts: GPU code that serves only some GPUs by design.

A GPU without an optional part loses one capability. Any other GPU code is essential. The runtime's
parts are in recipes/runtime-parts.toml, and a package's own are in its recipe.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from prodwheels import resources
from prodwheels.files import read_toml
from prodwheels.recipe_files import as_fields, bundled_tables


class Part(NamedTuple):
    """A name, and the fields of `recipe.OptionalPart`."""

    name: str
    provides: str
    files: tuple[str, ...]
    kernels: tuple[str, ...] = ()
    needs_data: bool = False
    targets: tuple[str, ...] = ("*",)
    feature: str = ""
    backend: str = ""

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

    @property
    def remedy(self) -> str:
        return f"Nothing, if that GPU can do without. Otherwise use a {self.name} built for it."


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
    tables = read_toml(resources.recipes_dir() / "runtime-parts.toml")["parts"]
    return tuple(Part(name, **as_fields(table)) for name, table in tables.items())


@cache
def bundled_parts() -> tuple[Part, ...]:
    """The runtime's parts, and those of the bundled recipes."""
    of_recipes = (Part(name, **as_fields(table)) for name, table in bundled_tables("parts"))
    return (*runtime_parts(), *of_recipes)
