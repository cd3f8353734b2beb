"""The files that the modelled loader can see: those of wheels, or those on a disk."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from prodwheels.binary import Elf, FormatError, read_elf


@dataclass(frozen=True, eq=False)
class Library:
    """One file. Two are equal only if they are the same file, as the loader tells by inode."""

    path: str
    elf: Elf

    @property
    def name(self) -> str:
        return self.elf.soname or posixpath.basename(self.path)


class Files(Protocol):
    def find(self, path: str) -> Library | None:
        """The ELF file at a path, which may hold `..`."""


class WheelFiles:
    """Wheels as if installed, with no build machine: absolute paths lead nowhere.

    Paths are from site-packages, as in `torch/lib/libc10.so`. `others` are the remaining files,
    which matter because `a/../b` leads nowhere unless the folder `a` exists.
    """

    def __init__(self, binaries: Mapping[str, Elf], others: Iterable[str] = ()) -> None:
        self.libraries = {path: Library(path, elf) for path, elf in binaries.items()}
        self._folders = {""}
        for path in (*binaries, *others):
            while (path := path.rpartition("/")[0]) not in self._folders:
                self._folders.add(path)

    def find(self, path: str) -> Library | None:
        if path.startswith("/"):
            return None
        parts: list[str] = []
        for part in path.split("/"):
            if part == ".." and parts and parts[-1] != "..":
                if "/".join(parts) not in self._folders:
                    return None
                parts.pop()
            elif part == "site-packages" and parts == [".."]:
                parts.pop()
            elif part not in ("", "."):
                parts.append(part)
        return self.libraries.get("/".join(parts))


class DiskFiles:
    """This machine's files."""

    def __init__(self) -> None:
        self._by_inode: dict[tuple[int, int], Library | None] = {}

    def find(self, path: str) -> Library | None:
        if not os.path.isfile(path):
            return None
        status = os.stat(path)
        inode = (status.st_dev, status.st_ino)
        if inode not in self._by_inode:
            try:
                with open(path, "rb") as file:
                    self._by_inode[inode] = Library(os.path.realpath(path), read_elf(file))
            except (OSError, FormatError):
                self._by_inode[inode] = None
        return self._by_inode[inode]
