"""Writing and deleting inside one folder, never through a symlink.

Work folders, output folders and indexes are changed only through `OwnedFolder`.
"""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from prodwheels import files
from prodwheels.errors import InputError

_SCRATCH_PREFIX = ".prodwheels-scratch-"


class OwnedFolder:
    """A folder that we may change. It may itself be a symlink, since the user named it.

    Each method takes a path relative to the folder, or an absolute path inside it.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()

    def path(self, name: str | Path) -> Path:
        """The full path of `name`. Raises InputError if the way there leads through a symlink."""
        path = self.root / name
        if ".." in path.parts[len(self.root.parts) :] or not path.is_relative_to(self.root):
            raise InputError(f"{name} is not inside {self.root}", "Use a name inside that folder.")
        for parent in path.relative_to(self.root).parents[:-1]:
            _refuse_link(self.root / parent)
        return path

    def make(self, name: str | Path = "") -> Path:
        """Create a folder and its parents, where they are missing."""
        path = self.path(name)
        if path != self.root:
            _refuse_link(path)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def remove(self, name: str | Path) -> None:
        """Delete a file, a tree or a symlink (never its target), if it is there."""
        path = self.path(name)
        if path == self.root:
            raise ValueError(f"{path} is the user's to remove")
        if path.is_dir() and not path.is_symlink():
            _remove_tree(path)
        else:
            with suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()

    def emptied(self, name: str | Path) -> Path:
        """A new, empty folder in place of whatever had that name."""
        self.remove(name)
        return self.make(name)

    def write(self, name: str | Path) -> AbstractContextManager[BinaryIO]:
        """Open a file that appears whole or not at all. A symlink of that name is replaced."""
        return files.atomic_write(self.path(name))

    def write_text(self, name: str | Path, text: str) -> None:
        """Write a text file whole, and not at all if it already holds `text`."""
        files.write_text(self.path(name), text)

    def move(self, source: str | Path, name: str | Path) -> Path:
        """Rename `source`, which is inside this folder too, over `name`."""
        self.make(self.path(name).parent)
        return self.path(source).replace(self.path(name))

    def link(self, name: str | Path, target: str) -> None:
        """Point the symlink `name` at `target`, in one step."""
        with self.scratch() as scratch:
            (scratch / "link").symlink_to(target)
            self.move(scratch / "link", name)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder for the length of the block. First clears those of killed runs."""
        self.clear_scratch()
        while True:
            folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=self.make()))
            with _held(folder) as is_ours:
                if not is_ours:  # Another run cleared it before we held it.
                    continue
                try:
                    yield self.make(folder / "files")
                finally:
                    _remove_scratch(folder)
                return

    def clear_scratch(self) -> None:
        """Delete this user's scratch folders that no running process holds."""
        for folder in self.root.glob(f"{_SCRATCH_PREFIX}*"):
            with suppress(OSError):
                status = folder.lstat()
                if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
                    with _held(folder) as is_ours:
                        if is_ours:
                            _remove_scratch(folder)


def temporary_folder() -> AbstractContextManager[Path]:
    """A scratch folder under TMPDIR, which a later run clears if this one is killed."""
    return OwnedFolder(Path(tempfile.gettempdir())).scratch()


def _refuse_link(path: Path) -> None:
    if path.is_symlink():
        raise InputError(
            f"{path} is a symlink, and prodwheels does not write or delete through one",
            "Remove the link. To keep the files elsewhere, name that folder on the command line.",
        )


@contextmanager
def _held(folder: Path) -> Iterator[bool]:
    """Try to lock a scratch folder. The kernel frees the lock of a killed process."""
    lock = folder / "lock"
    try:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except FileNotFoundError:
        yield False
        return
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = os.path.samestat(os.fstat(descriptor), lock.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        yield is_ours
    finally:
        os.close(descriptor)


def _remove_scratch(folder: Path) -> None:
    if (folder / "files").is_dir():
        _remove_tree(folder / "files")
    # NFS keeps the open lock file, and so the folder, until the next run.
    shutil.rmtree(folder, ignore_errors=True)


def _remove_tree(path: Path) -> None:
    try:
        shutil.rmtree(path)
    except PermissionError:  # Builds leave read-only folders.
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(path)
