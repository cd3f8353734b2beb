"""The files outside its own folder that a compile read, and whether they have changed since."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prodwheels.pipeline.hashes import HEADER_SUFFIXES, Hashes
from prodwheels.pipeline.traces import (
    Traces,
    compiles_unlisted,
    include_folders,
    linked_files,
    split_command,
)

INCLUDE_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
# In place of the hash of a file that changed after it was read.
_UNKNOWN = "?"


@dataclass
class Outside:
    own: Path
    env: Mapping[str, str]
    hashes: Hashes
    # Each file's hash as the build's outputs saw it.
    seen: dict[str, str] = field(default_factory=dict)
    # From the commands that the build printed: what they linked, and where they took headers
    # from without listing them.
    linked: set[str] = field(default_factory=set)
    unlisted: set[str] = field(default_factory=set)

    @property
    def library_path(self) -> list[str]:
        return self.env.get("LIBRARY_PATH", "").split(os.pathsep)

    def note_line(self, line: str) -> None:
        if " -o " in line:
            words = split_command(line)
            if compiles_unlisted(words):
                self.unlisted.update(include_folders(words), self._searched())
            elif "-c" not in words:
                self.linked.update(linked_files(words, self.library_path))

    def learn(self, traces: Traces) -> dict[str, str]:
        """Add what the build has read since the last call. Returns all that it depends on."""
        own = f"{self.own}/"
        oldest_use: dict[str, float] = dict.fromkeys(self.linked, float("inf"))
        dated = ((_modified(output), inputs) for output, inputs in traces.made_from.items())
        for time, inputs in sorted(dated, key=lambda pair: pair[0], reverse=True):
            oldest_use.update(dict.fromkeys(inputs, time))
        # A backend that deletes its build tree leaves only the search path to go by.
        unlisted = self.unlisted if traces.listed else {*self.unlisted, *self._searched()}
        for folder in {*unlisted, *self._searched()}:
            for path in self._walk(folder, with_headers=folder in unlisted):
                oldest_use.setdefault(path, float("inf"))
        read = {path: time for path, time in oldest_use.items() if not f"{path}/".startswith(own)}
        for path in read.keys() - self.seen.keys():
            self.seen[path] = _UNKNOWN if _changed(path) > read[path] else self.hashes.of(path)
        self.seen = {path: self.seen[path] for path in read}
        return self.seen

    def catch_up(self) -> tuple[set[str], set[str]]:
        """Take every file as it is now. Returns those that changed, and the names of new ones."""
        now = {path: self.hashes.of(path) for path in self.seen}
        changed = {path for path in now if now[path] != self.seen[path]}
        added = {
            name
            for folder in filter(os.path.isdir, changed)
            for entry in set(now[folder].split("/")) - set(self.seen[folder].split("/"))
            for name in (entry, *map(os.path.basename, self._walk(f"{folder}/{entry}", True)))
        }
        self.seen = now
        return changed, added

    def _searched(self) -> list[str]:
        """The folders that the environment adds to the search for headers."""
        flags = " ".join(value for name, value in self.env.items() if name.endswith("FLAGS"))
        listed = (f for name in INCLUDE_PATHS for f in self.env.get(name, "").split(os.pathsep))
        return [*filter(os.path.isabs, listed), *include_folders(split_command(flags))]

    def _walk(self, top: str, with_headers: bool) -> Iterator[str]:
        top = os.path.normpath(top)
        if Path(top).is_relative_to(self.own):
            return
        yield top
        for parent, folders, files in os.walk(top):
            folders[:] = [name for name in folders if Path(parent, name) != self.own.parent]
            headers: Iterable[str] = (name for name in files if name.endswith(HEADER_SUFFIXES))
            yield from (
                f"{parent}/{name}" for name in (*folders, *(headers if with_headers else ()))
            )


def _modified(path: str) -> float:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return float("inf")


def _changed(path: str) -> int:
    """When the file, or a symlink on the way to it, last changed."""
    try:
        links = (part for part in (Path(path), *Path(path).parents) if part.is_symlink())
        return max(status.st_ctime_ns for status in (os.stat(path), *map(os.lstat, links)))
    except OSError:
        return 0
