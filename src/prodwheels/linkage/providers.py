"""What must be preloaded, and in which order, for some libraries to load."""

import posixpath
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from prodwheels.linkage.files import Library
from prodwheels.linkage.loader import dependencies_first


class Closure(NamedTuple):
    libraries: list[Library]  # Dependencies first.
    unresolved: dict[str, list[Library]]  # Each name that nothing provides, and who needs it.


def by_name(libraries: Iterable[Library]) -> dict[str, list[Library]]:
    """The shared libraries that could answer to each name, the likeliest first."""
    index: dict[str, list[Library]] = {}
    for library in libraries:
        if library.elf.loadable and library.elf.kind == "shared":
            for name in dict.fromkeys((library.name, posixpath.basename(library.path))):
                index.setdefault(name, []).append(library)
    for name, found in index.items():
        found.sort(key=lambda one: (one.name != name, posixpath.basename(one.path) != name))
    return index


def closure(roots: Iterable[Library], providers: Mapping[str, list[Library]]) -> Closure:
    """The roots and all that they need among `providers`, found by name wherever it lies.

    Opening these by path in this order needs no search path: each finds its needs already loaded.
    """
    unresolved: dict[str, list[Library]] = {}

    def needs(library: Library) -> Iterable[Library]:
        for name in library.elf.needed:
            fitting = (p for p in providers.get(name, ()) if p.elf.machine == library.elf.machine)
            if found := next(fitting, None):
                yield found
            else:
                unresolved.setdefault(name, []).append(library)

    return Closure(dependencies_first(roots, needs), unresolved)
