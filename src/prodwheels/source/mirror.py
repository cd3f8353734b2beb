"""Keeping a build's own copy of a source tree up to date, touching only what changed."""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path

from prodwheels.errors import InputError
from prodwheels.files import sha256_file
from prodwheels.owned import OwnedFolder
from prodwheels.source.git import git, is_repository

# For each relative path: size, modification time and mode.
Listing = dict[str, tuple[int, int, int]]

_NEVER_SOURCE = {".git", "__pycache__"}
# Of dates, in nanoseconds: the first that a zip file takes, and a step that a float still shows.
_EARLIEST, _STEP = 315_619_200 * 10**9, 1000


def list_files(root: Path, ignore: Collection[Path] = (), keep: Collection[str] = ()) -> Listing:
    """The files under `root`, less `ignore` and, in a git checkout, what git ignores.

    `keep` names folders that are listed even if git ignores them.
    A symlink that leaves the tree is listed as what it points to, so that the copy holds files of
    its own there and a build cannot write through the link.
    """
    return listing_of(stat_files(root, ignore, keep))


def listing_of(statuses: Mapping[str, os.stat_result]) -> Listing:
    return {name: (s.st_size, s.st_mtime_ns, s.st_mode) for name, s in statuses.items()}


def stat_files(
    root: Path, ignore: Collection[Path] = (), keep: Collection[str] = ()
) -> dict[str, os.stat_result]:
    """The status of each file of `list_files`."""
    real = os.path.realpath(root)
    skipped = {f"{real}/{path.relative_to(root)}" for path in ignore if path.is_relative_to(root)}
    skipped |= {
        os.path.realpath(path) for path in ignore if not Path(real).is_relative_to(path.resolve())
    }
    prefixes = tuple(f"{path}/" for path in skipped)
    return dict(_files(real, "", [*_names(real), *keep], prefixes, (real,)))


def _files(
    folder: str,
    listed_as: str,
    names: Collection[str],
    skipped: tuple[str, ...],
    followed: tuple[str, ...],
) -> Iterator[tuple[str, os.stat_result]]:
    """List the files to copy.

    `folder` is a real path. So is `followed`: the root, and each linked folder on the way.
    """
    near = tuple(path for path in skipped if path.startswith(f"{folder}/"))
    for name in names:
        path = f"{folder}/{name}"
        if near and f"{path}/".startswith(near):
            continue
        try:
            status, through = os.lstat(path), followed
            if stat.S_ISLNK(status.st_mode) and (target := _outside_target(path, followed)):
                if f"{target}/".startswith(skipped) or not os.path.exists(path):
                    continue
                _refuse_link_to_parent(path, target, followed[0])
                status, path, through = os.stat(path), target, (*followed, target)
        except (FileNotFoundError, NotADirectoryError):  # Tracked but deleted.
            continue
        if stat.S_ISDIR(status.st_mode):
            yield from _files(path, f"{listed_as}{name}/", _names(path), skipped, through)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield listed_as + name, status


def _names(folder: str) -> list[str]:
    if not is_repository(Path(folder)):
        return [name for name in os.listdir(folder) if name not in _NEVER_SOURCE]
    listed = git(Path(folder), "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = [name.rstrip("/") for name in listed.split("\0") if name]

    # Git still lists the files of a tracked folder that was replaced by a link.
    @cache
    def is_plain(parent: str) -> bool:
        return not parent or (
            is_plain(parent.rpartition("/")[0]) and not os.path.islink(f"{folder}/{parent}")
        )

    return [name for name in names if is_plain(name.rpartition("/")[0])]


def _outside_target(link: str, folders: tuple[str, ...]) -> str | None:
    target = os.path.realpath(link)
    return None if f"{target}/".startswith(tuple(f"{path}/" for path in folders)) else target


def _refuse_link_to_parent(link: str, target: str, root: str) -> None:
    if Path(root).is_relative_to(target):
        raise InputError(
            f"{link} is a symlink to {target}, which holds the checkout itself",
            "Remove the link, or add it to .gitignore or to `source.ignore` in the recipe.",
        )


def mirror(root: Path, listing: Listing, copy: Path, record: Path | None = None) -> None:
    """Make `copy` hold the files of `listing`.

    With a `record` of the last call, a file whose content is unchanged keeps its timestamp,
    one that left the listing is removed, and whatever the build added stays.

    Cython, automake and setuptools compare the dates of source files. So new and edited files,
    which must be newer than all that was built, stay in the order of their originals. A file that
    the build rewrote gets its original's date back, as does each file of a copy with no `record`.
    """
    owned = OwnedFolder(copy)
    before, altered = (read_record(record), altered_files(copy, record)) if record else ({}, [])
    now = {
        name: _identity(root, name, listing[name][2]) if record else "" for name in sorted(listing)
    }
    stale = [name for name, identity in before.items() if now.get(name) != identity]
    restored = {name for name in altered if now.get(name) == before[name]}
    _remove(owned, restored)  # Before the record is written, which would hide that they changed.
    if record:
        # Noted first, so that after an interruption no half-updated file counts as current.
        kept = {name: identity for name, identity in before.items() if now.get(name) == identity}
        _write_record(record, dict.fromkeys([*now, *stale], "") | kept)
    _remove(owned, stale)
    for parent in {os.path.dirname(name) for name in now}:
        if blocking := _blocker(copy, parent):
            owned.remove(blocking)
        owned.make(parent)
    wanted = [name for name in now if name in restored or before.get(name) != now[name]]
    ranks = {date: rank for rank, date in enumerate(sorted({listing[name][1] for name in wanted}))}
    started = 0  # By the file system's clock, which may be a server's.
    for name in wanted:
        _, date, mode = listing[name]
        # No link is left on the way there, and a large tree cannot afford to look again.
        if os.path.lexists(destination := copy / name):
            owned.remove(name)
        _copy(root, name, destination, mode)
        started = started or destination.lstat().st_mtime_ns
        if record and name not in restored:
            date = started + ranks[date] * _STEP
        else:
            date = min(max(date, _EARLIEST), started)
        os.utime(destination, ns=(date, date), follow_symlinks=False)
        if record:  # The original may have changed since it was read.
            now[name] = _identity(copy, name, mode)
    if record:
        _write_record(record, now)


def _remove(copy: OwnedFolder, names: Collection[str]) -> None:
    for name in names:
        if not _blocker(copy.root, os.path.dirname(name)):
            copy.remove(name)


def read_record(record: Path) -> dict[str, str]:
    """For each file that `mirror` last copied, a text that changes when the file does."""
    try:
        return dict(json.loads(record.read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def _write_record(record: Path, identities: Mapping[str, str]) -> None:
    OwnedFolder(record.parent).write_text(record.name, json.dumps(identities))


def altered_files(copy: Path, record: Path) -> list[str]:
    """The copied files that something, such as a build, has since changed or removed."""
    identities = read_record(record)
    copied_at = record.stat().st_mtime_ns if identities else 0
    blocked = {folder for folder in set(map(os.path.dirname, identities)) if _blocker(copy, folder)}

    def is_altered(name: str) -> bool:
        try:
            status = os.lstat(f"{copy}/{name}")
        except (FileNotFoundError, NotADirectoryError):
            return True
        if os.path.dirname(name) in blocked or stat.S_ISDIR(status.st_mode):
            return True
        return status.st_ctime_ns >= copied_at and (
            _identity(copy, name, status.st_mode) != identities[name]
        )

    return list(filter(is_altered, identities))


def _identity(root: Path, name: str, mode: int) -> str:
    content = _link_in_copy(root, name) if stat.S_ISLNK(mode) else sha256_file(root / name)
    return f"{mode & stat.S_IXUSR}:{content}"


def _blocker(copy: Path, folder: str) -> Path | None:
    """The symlink or file, if any, that stands where `folder` or one of its parents should be."""
    for part in Path(folder).parts:
        copy /= part
        if copy.is_symlink() or copy.is_file():
            return copy
    return None


def _copy(root: Path, name: str, destination: Path, mode: int) -> None:
    source = root / name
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
    return "."  # It was changed meanwhile, to lead outside. The next listing will show that.
