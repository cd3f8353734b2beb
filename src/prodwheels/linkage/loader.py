"""How glibc's loader turns a needed name into a file. Tests compare it with the real one."""

import copy
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from prodwheels.linkage.files import Files, Library

Via = Literal["loaded", "path", "rpath", "library-path", "runpath", "system", "external", "missing"]

_T = TypeVar("_T")
_ORIGIN = re.compile(r"\$(?:ORIGIN(?!\w)|\{ORIGIN\})")


class Link(NamedTuple):
    """One DT_NEEDED entry, and what came of it. `found` is None if external or missing."""

    needed_by: Library
    name: str
    found: Library | None
    via: Via


@dataclass(frozen=True)
class Load:
    """What one dlopen brings in."""

    scope: tuple[Library, ...]  # The library, then all it needs, in the order of symbol lookup.
    links: tuple[Link, ...]  # Those of the whole scope.
    new: tuple[Library, ...]  # The part of the scope that was not loaded before.

    @property
    def missing(self) -> tuple[Link, ...]:
        return tuple(link for link in self.links if link.via == "missing")

    def dependencies_first(self) -> list[Library]:
        needs: dict[Library, list[Library]] = {library: [] for library in self.scope}
        for link in self.links:
            if link.found:
                needs[link.needed_by].append(link.found)
        return dependencies_first(self.scope[:1], needs.__getitem__)


class _Mapped(NamedTuple):
    origin: str  # The folder that it was opened in, with links not followed.
    inherited: tuple[str, ...]  # Its own DT_RPATH, then those of what brought it in.


class Loader:
    """One process. `external` names the libraries that are there without being among `files`.

    With `musl`, DT_RUNPATH is inherited as DT_RPATH is.
    """

    def __init__(
        self,
        files: Files,
        *,
        library_path: Sequence[str] = (),
        system_path: Sequence[str] = (),
        external: Callable[[str], bool] = lambda name: False,
        musl: bool = False,
    ) -> None:
        self._files, self._external, self._musl = files, external, musl
        self._library_path, self._system_path = library_path, system_path
        self._mapped: dict[Library, _Mapped] = {}
        self._links: dict[Library, tuple[Link, ...]] = {}
        self._names: dict[str, Library | None] = {}

    @property
    def loaded(self) -> tuple[Library, ...]:
        return tuple(self._mapped)

    def named(self, name: str) -> Library | None:
        """The loaded library that answers to a name, as RTLD_NOLOAD would tell."""
        return self._names.get(name)

    def fork(self) -> "Loader":
        """A process that goes on from this one's state without changing it."""
        other = copy.copy(self)
        other._mapped, other._links = dict(self._mapped), dict(self._links)
        other._names = dict(self._names)
        return other

    def rehearse(self, path: str) -> Load:
        """What `load` would do, leaving no trace. It costs less than a fork."""
        tables: tuple[dict[Any, Any], ...] = (self._mapped, self._links, self._names)
        sizes = [len(table) for table in tables]
        load = self.load(path)
        for table, size in zip(tables, sizes, strict=True):
            while len(table) > size:
                table.popitem()
        return load

    def load(self, path: str) -> Load:
        """Open a library by its path. Raises LookupError if there is none.

        Where the real loader gives up, this one goes on, so that every missing name is reported.
        """
        root = self._files.find(path)
        if not root:
            raise LookupError(path)
        self._map(root, path, ())
        scope, seen, new = [root], {root}, []
        links: list[Link] = []
        for library in scope:  # Breadth first, growing as it goes.
            if library not in self._links:
                new.append(library)
                self._links[library] = tuple(self._link(library, n) for n in library.elf.needed)
            links += self._links[library]
            for link in self._links[library]:
                if link.found and link.found not in seen:
                    seen.add(link.found)
                    scope.append(link.found)
        return Load(tuple(scope), tuple(links), tuple(new))

    def _link(self, library: Library, name: str) -> Link:
        if name in self._names:
            found = self._names[name]
            return Link(library, name, found, "loaded" if found else "external")
        for via, path in self._candidates(library, name):
            found = self._files.find(path)
            if found and found.elf.machine == library.elf.machine:
                if found.elf.kind == "executable":
                    break  # glibc refuses a program, and looks no further.
                self._map(found, path, self._mapped[library].inherited)
                if via != "path":
                    self._names.setdefault(name, found)
                return Link(library, name, found, via)
        if self._external(name):
            self._names[name] = None
            return Link(library, name, None, "external")
        return Link(library, name, None, "missing")

    def _candidates(self, library: Library, name: str) -> Iterator[tuple[Via, str]]:
        origin, inherited = self._mapped[library]
        if "/" in name:
            yield from (("path", path) for path in _expanded([name], origin))
            return
        searches: tuple[tuple[Via, Iterable[str]], ...] = (
            ("rpath", () if library.elf.runpath and not self._musl else inherited),
            ("library-path", self._library_path),
            ("runpath", _expanded(library.elf.runpath, origin)),
            ("system", self._system_path),
        )
        for via, folders in searches:
            yield from ((via, f"{folder}/{name}") for folder in folders)

    def _map(self, library: Library, path: str, inherited: tuple[str, ...]) -> None:
        if library in self._mapped:
            return
        origin = posixpath.dirname(path) or "."
        elf = library.elf
        own = () if elf.runpath and not self._musl else _expanded(elf.runpath or elf.rpath, origin)
        self._mapped[library] = _Mapped(origin, tuple(dict.fromkeys((*own, *inherited))))
        if library.elf.soname:
            self._names.setdefault(library.elf.soname, library)


def is_relocatable(entry: str) -> bool:
    """Whether a search path entry moves with its file, whatever the machine and the directory."""
    return bool(_ORIGIN.match(entry))


def search_folders(library: Library) -> list[str]:
    """Where its own search path leads, whether or not there is anything."""
    origin, elf = posixpath.dirname(library.path) or ".", library.elf
    return [posixpath.normpath(entry) for entry in _expanded(elf.runpath or elf.rpath, origin)]


def _expanded(entries: Iterable[str], origin: str) -> Iterator[str]:
    """The folders of a search path.

    Entries that depend on the working directory are left out: nobody can count on them.
    """
    for entry in entries:
        if entry.startswith("/") or is_relocatable(entry):
            yield _ORIGIN.sub(lambda _: origin, entry)


def dependencies_first(roots: Iterable[_T], needs: Callable[[_T], Iterable[_T]]) -> list[_T]:
    """The roots and all they need, each after what it needs; a cycle is cut where it closes."""
    order: list[_T] = []
    seen: set[_T] = set()
    stack: list[tuple[_T | None, Iterator[_T]]] = [(None, iter(roots))]
    while stack:
        node, rest = stack[-1]
        child = next((child for child in rest if child not in seen), None)
        if child is not None:
            seen.add(child)
            stack.append((child, iter(needs(child))))
        else:
            stack.pop()
            order += [] if node is None else [node]
    return order
