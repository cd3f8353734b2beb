"""Keeping a build's own copy of a source tree up to date, touching only what changed."""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

from prodwheels.errors import InputError
from prodwheels.files import sha256_file, write_text
from prodwheels.source.git import git, head_commit, is_repository

# For each relative path: size, modification time and mode.
Listing = dict[str, tuple[int, int, int]]

_NEVER_SOURCE = {".git", "__pycache__"}


def list_files(root: Path, ignore: Collection[Path] = (), keep: Collection[str] = ()) -> Listing:
    """The files under `root`, less `ignore` and, in a git checkout, what git ignores.

    `keep` names folders that are listed even if git ignores them.
    A symlink that leaves the tree is listed as what it points to, so that the copy holds files of
    its own there and a build cannot write through the link.
    """
    real = os.path.realpath(root)
    skipped = {str(path) for path in ignore}
    skipped |= {
        os.path.realpath(path) for path in ignore if not root.is_relative_to(path.resolve())
    }
    found = chain(
        _files(str(root), _names(str(root)), skipped, (real,)),
        _files(str(root), keep, skipped, (real,)),
    )
    return {
        path[len(str(root)) + 1 :]: (status.st_size, status.st_mtime_ns, status.st_mode)
        for path, status in found
    }


def _files(
    folder: str, names: Collection[str], skipped: set[str], followed: tuple[str, ...]
) -> Iterator[tuple[str, os.stat_result]]:
    """`followed` holds the real paths of the root and of each linked folder on the way here."""
    prefixes = tuple(f"{path}/" for path in skipped)
    for name in names:
        path = f"{folder}/{name}"
        if path in skipped or path.startswith(prefixes):
            continue
        try:
            status, through = os.lstat(path), followed
            if stat.S_ISLNK(status.st_mode) and (target := _outside_target(path, followed)):
                if f"{target}/".startswith(prefixes):
                    continue
                status, through = os.stat(path), (*followed, target)
        except (FileNotFoundError, NotADirectoryError):  # Tracked but deleted, or a dead link.
            continue
        if stat.S_ISDIR(status.st_mode):
            _refuse_link_to_parent(path, through)
            yield from _files(path, _names(path), skipped, through)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield path, status


def _names(folder: str) -> list[str]:
    if not is_repository(Path(folder)):
        return [name for name in os.listdir(folder) if name not in _NEVER_SOURCE]
    listed = git(Path(folder), "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = [name.rstrip("/") for name in listed.split("\0") if name]
    # Git still lists the files of a tracked folder that was replaced by a link.
    real = os.path.realpath(folder)
    plain = {
        parent
        for parent in set(map(os.path.dirname, names))
        if not parent or os.path.realpath(f"{real}/{parent}") == f"{real}/{parent}"
    }
    return [name for name in names if os.path.dirname(name) in plain]


def _outside_target(link: str, folders: tuple[str, ...]) -> str | None:
    target = os.path.realpath(link)
    return None if f"{target}/".startswith(tuple(f"{path}/" for path in folders)) else target


def _refuse_link_to_parent(path: str, followed: tuple[str, ...]) -> None:
    if len(followed) > 1 and Path(followed[0]).is_relative_to(followed[-1]):
        raise InputError(
            f"{path} is a symlink to {followed[-1]}, which holds the checkout itself",
            "Remove the link, or add it to .gitignore or to `source.ignore` in the recipe.",
        )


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
        if not _blocker(copy, os.path.dirname(name)):
            _remove(copy / name)
    for parent in {os.path.dirname(name) for name in now}:
        if blocking := _blocker(copy, parent):
            blocking.unlink()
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


def _blocker(copy: Path, folder: str) -> Path | None:
    """The symlink or file, if any, that stands where `folder` or one of its parents should be."""
    for part in Path(folder).parts:
        copy /= part
        if copy.is_symlink() or copy.is_file():
            return copy
    return None


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _copy(root: Path, name: str, destination: Path, mode: int) -> None:
    source = root / name
    destination.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(mode):
        destination.symlink_to(_link_in_copy(root, name))
    else:
        shutil.copyfile(source, destination)
        destination.chmod(0o755 if mode & stat.S_IXUSR else 0o644)


def _link_in_copy(root: Path, name: str) -> str:
    """The relative target that makes a listed symlink lead to the copy of what it points to."""
    target = Path(os.path.realpath(root / name))
    for parent in reversed(Path(name).parents):
        if target.is_relative_to(real := os.path.realpath(root / parent)):
            return os.path.relpath(root / parent / target.relative_to(real), (root / name).parent)
    raise InputError(f"{root / name} changed while it was copied", "Run the build again.")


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
