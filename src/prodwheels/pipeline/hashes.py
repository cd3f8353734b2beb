"""Hashes of files' contents, each read again only after the file has changed."""

import json
import os
import stat
import time
from pathlib import Path

from prodwheels.files import sha256_file
from prodwheels.owned import OwnedFolder

ABSENT = ""
HEADER_SUFFIXES = (
    *(".h", ".hh", ".hpp", ".hxx", ".cuh"),
    *(".def", ".inc", ".inl", ".ipp", ".tcc"),
)

_FILE = "hashes.json"
_SECOND = 10**9
_TICK = _SECOND // 50


def state(status: os.stat_result) -> str:
    """What any change to a file changes. A program can set its mtime back, but not its ctime."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def settle(ctime_ns: int) -> None:
    """Wait until a second write could no longer get the same time as the last."""
    tick = _TICK if ctime_ns % _SECOND else 2 * _SECOND
    if 0 <= (age := time.time_ns() - ctime_ns) < tick:
        time.sleep((tick - age) / _SECOND)


class Hashes:
    """A cache that is kept in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._changed = folder, False
        try:
            self._known: dict[str, list[str]] = json.loads((folder / _FILE).read_text())
        except (FileNotFoundError, ValueError):
            self._known = {}

    def of(self, path: str | Path) -> str:
        """A file's SHA-256; a folder's headers and subfolders, joined by slashes; or ABSENT."""
        name = str(path)
        try:
            status = os.stat(name)
            if stat.S_ISDIR(status.st_mode):
                entries = sorted(os.scandir(name), key=lambda entry: entry.name)
                return "/".join(
                    e.name for e in entries if e.name.endswith(HEADER_SUFFIXES) or e.is_dir()
                )
            if not stat.S_ISREG(status.st_mode):
                return ABSENT
            if self._known.get(name, [""])[0] != state(status):
                settle(status.st_ctime_ns)
                self._known[name], self._changed = [state(status), sha256_file(Path(name))], True
        except OSError:
            return ABSENT
        return self._known[name][1]

    def save(self) -> None:
        if self._changed:
            known = {name: entry for name, entry in self._known.items() if os.path.exists(name)}
            OwnedFolder(self._folder).write_text(_FILE, json.dumps(known))
            self._changed = False
