"""Which copy of each library won, and what is missing: the trace replayed on the loader model."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from prodwheels import manylinux
from prodwheels.doctor.model import Winner
from prodwheels.doctor.trace import Trace
from prodwheels.environment.survey import Installed, Survey
from prodwheels.linkage import DiskFiles, Library, Link, Loader, by_name, closure
from prodwheels.linkage.system import cached_folders, copies_in, library_path
from prodwheels.wheelset.findings import Finding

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
        self._survey, self._trace, self._files = survey, trace, DiskFiles()
        self._library_path = [os.path.abspath(p) for p in library_path(os.environ)]
        self._system_path = cached_folders()
        self._loader = Loader(
            self._files, library_path=self._library_path, system_path=self._system_path
        )
        self._why: dict[Library, str] = {}
        self._missing: list[Link] = []
        self.loaded = [found for path in trace.initialised if (found := self._files.find(path))]
        for name in os.environ.get("LD_PRELOAD", "").replace(":", " ").split():
            self._open(name, "LD_PRELOAD names it")
        self._open(os.path.realpath(survey.executable), "it is the interpreter")
        for name, opener in trace.opened:
            how = "preloaded" if "/_ctypes" in opener else "opened"
            self._open(
                name, f"{how} by its full path" if "/" in name else f"{how} by its bare name"
            )

    def _open(self, name: str, why: str) -> None:
        if "/" not in name:  # Only the real trace knows whether this found or loaded anything.
            name = next((p for p in self._trace.initialised if os.path.basename(p) == name), "")
        attempt = self._loader.fork()
        with suppress(LookupError):
            load = attempt.load(name)
            self._missing += load.missing
            if not load.missing:
                self._loader = attempt
                self._why.setdefault(load.scope[0], why)
                for link in load.links:
                    if link.found and link.via in _WHY:
                        self._why.setdefault(
                            link.found, _WHY[link.via].format(by=link.needed_by.name)
                        )

    def winners(self) -> list[Winner]:
        """The loaded libraries, less those that every system has and the interpreter's own."""
        installed: dict[str, list[str]] = {}
        for path in self._survey.owners:
            installed.setdefault(os.path.basename(path), []).append(path)
        winners = []
        for library in dict.fromkeys(self.loaded):
            owner = self._survey.owners.get(library.path)
            if not owner and (
                manylinux.is_system_library(library.name) or _STANDARD_LIBRARY.search(library.path)
            ):
                continue
            folders = [*self._library_path, *self._system_path]
            folders += map(
                os.path.dirname, installed.get(library.name, []) if library.elf.soname else []
            )
            copies = {found.path for found in copies_in(self._files, folders, library.name)}
            why = self._why.get(library, "loaded with another library")
            others = tuple(sorted(copies - {library.path}))
            wheel = owner.name if owner else None
            winners.append(Winner(library.name, library.path, wheel, why, others))
        return winners

    def missing(self, stack: Sequence[Installed]) -> dict[str, set[str]]:
        """Who needs each name that the import did not find, or would not have found next."""
        needers: dict[str, set[str]] = {}
        for link in self._missing:
            needers.setdefault(link.name, set()).add(link.needed_by.name)
        if self._trace.outcome == "raised" and stack:
            own = [found for path in stack[0].libraries if (found := self._files.find(path))]
            everything = (
                found for path in self._survey.owners if (found := self._files.find(path))
            )
            for name, libraries in closure(own, by_name(everything)).unresolved.items():
                if name not in manylinux.DRIVER_LIBRARIES and not self._on_this_machine(name):
                    needers.setdefault(name, set()).update(library.name for library in libraries)
        return needers

    def _on_this_machine(self, name: str) -> bool:
        folders = (*self._library_path, *self._system_path)
        return bool(copies_in(self._files, folders, name))


def shadowing_problems(
    winners: Sequence[Winner], survey: Survey, stack: Sequence[Installed]
) -> Iterator[Finding]:
    paths: dict[str, list[str]] = {}
    for winner in winners:
        paths.setdefault(winner.name, []).append(winner.path)
        beaten = [copy for copy in winner.other_copies if survey.owners.get(copy) in stack]
        if beaten and survey.owners.get(winner.path) not in stack:
            yield Finding.general(
                "shadowed-library",
                "warning",
                f"{winner.path} is used instead of {beaten[0]}: {winner.why}",
                _unshadow(winner, stack),
            )
    for name, copies in paths.items():
        if len(copies) > 1 and ".cpython-" not in name and ".abi3." not in name:
            message = f"{name} is loaded twice: {' and '.join(copies)}"
            yield Finding.general(
                "duplicate-library", "warning", message, "Uninstall one of the copies."
            )


def _unshadow(winner: Winner, stack: Sequence[Installed]) -> str:
    if "LD_PRELOAD" in winner.why:
        return "unset LD_PRELOAD"
    if "LD_LIBRARY_PATH" in winner.why:
        folder = os.path.dirname(winner.path)
        kept = [p for p in library_path(os.environ) if os.path.realpath(p) != folder]
        if kept and kept != library_path(os.environ):
            return f"export LD_LIBRARY_PATH={shlex.quote(':'.join(kept))}"
        return "unset LD_LIBRARY_PATH"
    return f"Have {stack[0].name} load its own copy first: prodwheels repair WHEEL --with PROVIDERS"
