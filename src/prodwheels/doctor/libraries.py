"""Which copy of each library won, and why: the trace replayed on the loader model."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from prodwheels import manylinux
from prodwheels.binary import FormatError, Symbols, TooCostly, UnsupportedFormat, read_symbols
from prodwheels.doctor.model import Winner
from prodwheels.doctor.trace import Trace
from prodwheels.environment.survey import Survey
from prodwheels.linkage import DiskFiles, Library, Load, Loader, by_name
from prodwheels.linkage.system import cached_folders, copies_in, library_path

_WHY = {
    "path": "{by} names it by its path",
    "rpath": "found through an RPATH, for {by}",
    "library-path": "found on LD_LIBRARY_PATH, for {by}",
    "runpath": "found through the RUNPATH of {by}",
    "system": "found in the system's folders, for {by}",
}
_STANDARD_LIBRARY = re.compile(r"/lib-dynload/|/libpython\d")


class Replay:
    def __init__(self, survey: Survey, trace: Trace) -> None:
        self._survey, self._trace, self.files = survey, trace, DiskFiles()
        self._library_path = [os.path.abspath(p) for p in library_path(os.environ)]
        self._system_path = cached_folders()
        self._loader = Loader(
            self.files, library_path=self._library_path, system_path=self._system_path
        )
        self._symbols: dict[Library, Symbols | None] = {}
        self.why: dict[Library, str] = {}
        self.loads: list[Load] = []  # Those that failed too.
        self.loaded = self._found(trace.initialised)
        self.preloaded = [
            library
            for name in preloads(os.environ)
            if (library := self._open(name, "LD_PRELOAD names it"))
        ]
        self.interpreter = self._open(os.path.realpath(survey.executable), "it is the interpreter")
        for name, opener in trace.opened:
            how = "preloaded" if "/_ctypes" in opener else "opened"
            self._open(
                name, f"{how} by its full path" if "/" in name else f"{how} by its bare name"
            )

    def _found(self, paths: Iterable[str]) -> list[Library]:
        return list(dict.fromkeys(filter(None, map(self.files.find, paths))))

    def _open(self, name: str, why: str) -> Library | None:
        if "/" not in name:  # Only the real trace knows whether this found or loaded anything.
            name = next((p for p in self._trace.initialised if os.path.basename(p) == name), "")
        attempt = self._loader.fork()
        try:
            load = attempt.load(name)
        except LookupError:
            return None
        self.loads.append(load)
        if not load.missing:
            self._loader = attempt
        self.why.setdefault(load.scope[0], why)
        for link in load.links:
            if link.found and link.via in _WHY:
                self.why.setdefault(link.found, _WHY[link.via].format(by=link.needed_by.name))
        return load.scope[0]

    @property
    def mapped(self) -> list[Library]:
        """All that the loader took, in its order, even if it then gave up on it."""
        attempted = (library for load in self.loads for library in load.new)
        return list(dict.fromkeys((*attempted, *self.loaded)))

    @property
    def global_scope(self) -> set[Library]:
        """What was opened with RTLD_GLOBAL, and all that it needs."""
        return set(self._found(self._trace.made_global))

    def other_copies(self, library: Library) -> list[str]:
        """The files that could have answered to its name."""
        folders = [*self._library_path, *self._system_path]
        if library.elf.soname:
            folders += self._folders_by_name.get(library.name, ())
        copies = {found.path for found in copies_in(self.files, folders, library.name)}
        return sorted(copies - {library.path})

    @cached_property
    def _folders_by_name(self) -> dict[str, list[str]]:
        folders: dict[str, list[str]] = {}
        for folder, name in map(os.path.split, self._survey.owners):
            folders.setdefault(name, []).append(folder)
        return folders

    def winners(self) -> list[Winner]:
        """The loaded libraries, less those that every system has and the interpreter's own."""
        winners = []
        for library in self.loaded:
            owner = self._survey.owners.get(library.path)
            if owner or not is_part_of_every_process(library):
                why = self.why.get(library, "loaded with another library")
                wheel, others = owner.name if owner else None, tuple(self.other_copies(library))
                winners.append(Winner(library.name, library.path, wheel, why, others))
        return winners

    def symbols(self, library: Library) -> Symbols | None:
        if library not in self._symbols:
            self._symbols[library] = None
            unreadable = (OSError, FormatError, UnsupportedFormat, TooCostly)
            with suppress(*unreadable), open(library.path, "rb") as file:
                self._symbols[library] = read_symbols(file, library.elf)
        return self._symbols[library]

    def rehearse(self, library: Library) -> Load:
        """What opening a library after the import would bring in."""
        return self._loader.rehearse(library.path)

    def scope_of(self, library: Library) -> tuple[Library, ...]:
        """The libraries that were opened together with this one."""
        scopes = (load.scope for load in self.loads if library in load.new)
        return next(scopes, None) or self.rehearse(library).scope

    @cached_property
    def installed(self) -> dict[str, list[Library]]:
        """Every distribution's libraries, by the names that they answer to."""
        return by_name(filter(None, map(self.files.find, self._survey.owners)))

    def is_on_this_machine(self, name: str) -> bool:
        return bool(copies_in(self.files, (*self._library_path, *self._system_path), name))


def preloads(env: Mapping[str, str]) -> list[str]:
    """The entries of LD_PRELOAD."""
    return env.get("LD_PRELOAD", "").replace(":", " ").split()


def is_part_of_every_process(library: Library) -> bool:
    """Whether it is the interpreter's own, or one that every system has."""
    return manylinux.is_system_library(library.name) or bool(_STANDARD_LIBRARY.search(library.path))
