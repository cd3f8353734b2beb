"""Keeping a build's own copy of a source tree up to date, touching only what changed."""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from prodwheels.files import sha256_file, write_text
from prodwheels.source.git import git, head_commit, is_repository

# For each relative path: size, modification time and mode.
Listing = dict[str, tuple[int, int, int]]

_NEVER_SOURCE = {".git", "__pycache__"}


def list_files(root: Path, ignore: Collection[Path] = ()) -> Listing:
    """The files under `root`, less `ignore` and, in a git checkout, what git ignores."""
    skipped = {str(path) for path in ignore}
    prefixes = tuple(f"{path}/" for path in skipped)
    listing: Listing = {}
    for path in _files(str(root), skipped):
        try:
            status = os.lstat(path)
        except FileNotFoundError:  # Tracked by git, but deleted.
            continue
        if not path.startswith(prefixes):
            name = path[len(str(root)) + 1 :]
            listing[name] = (status.st_size, status.st_mtime_ns, status.st_mode)
    return listing


def _files(folder: str, skipped: set[str]) -> Iterator[str]:
    if is_repository(Path(folder)):
        listed = git(Path(folder), "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = [name.rstrip("/") for name in listed.split("\0") if name]
    else:
        names = [name for name in os.listdir(folder) if name not in _NEVER_SOURCE]
    for name in names:
        path = f"{folder}/{name}"
        if path in skipped:
            continue
        if os.path.isdir(path) and not os.path.islink(path):
            yield from _files(path, skipped)
        else:
            yield path


def mirror(root: Path, listing: Listing, copy: Path, record: Path | None = None) -> None:
    """Make `copy` hold the files of `listing`.

    With a `record` of the last call, a file whose content is unchanged keeps its timestamp,
    one that left the listing is removed, and whatever the build added stays.
    """
    before: dict[str, str] = json.loads(record.read_text()) if record and record.exists() else {}
    now = {
        name: _identity(root / name, mode) if record else "" for name, (*_, mode) in listing.items()
    }
    stale = [name for name, identity in before.items() if now.get(name) != identity]
    if record:
        # Noted first, so that after an interruption no half-updated file counts as current.
        kept = {name: identity for name, identity in before.items() if now.get(name) == identity}
        write_text(record, json.dumps(dict.fromkeys([*now, *stale], "") | kept))
    for name in stale:
        _remove(copy / name)
    for name, identity in now.items():
        destination = copy / name
        if before.get(name) != identity or not os.path.lexists(destination):
            _remove(destination)
            _copy(root, name, destination, listing[name][2])
    if record:
        write_text(record, json.dumps(now))


def _identity(path: Path, mode: int) -> str:
    content = os.readlink(path) if stat.S_ISLNK(mode) else sha256_file(path)
    return f"{mode & stat.S_IXUSR}:{content}"


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _copy(root: Path, name: str, destination: Path, mode: int) -> None:
    source = root / name
    destination.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(mode):
        # A link into the tree must lead into the copy, or the build could write through it.
        target = Path(os.path.realpath(source))
        inside = target.is_relative_to(root)
        destination.symlink_to(os.path.relpath(target, source.parent) if inside else target)
    else:
        shutil.copyfile(source, destination)
        destination.chmod(0o755 if mode & stat.S_IXUSR else 0o644)


def link_history(root: Path, copy: Path) -> None:
    """Give `copy` a repository of its own at `root`'s commit, for builds that ask git."""
    commit = head_commit(root)
    if commit == head_commit(copy):
        return
    shutil.rmtree(copy / ".git", ignore_errors=True)
    if commit:
        partial = copy / ".git.partial"
        shutil.rmtree(partial, ignore_errors=True)
        git(copy, "clone", "--quiet", "--bare", "--shared", root, partial)
        git(partial, "update-ref", "--no-deref", "HEAD", commit)
        git(partial, "read-tree", commit)
        git(partial, "config", "core.bare", "false")
        partial.rename(copy / ".git")
