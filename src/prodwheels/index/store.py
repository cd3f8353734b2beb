"""An index on disk. One rename of the link `current` makes a whole change visible.

files/            wheels and their metadata, written before any page names them
generations/N/    one state, and all of its pages
current           link to the generation that is served
simple, staging   links into `current`
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from prodwheels.archive import WheelReader
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.files import atomic_write, sha256_file
from prodwheels.index.pages import CHANNELS, FILES, pages
from prodwheels.index.state import File, State, WheelSet, now

_STATE = "state.json"
_SET_NAME = re.compile(r"[A-Za-z0-9][\w.+-]*", re.ASCII)


def is_url(path: str | Path) -> bool:
    """Path() has made one slash of the two."""
    return bool(re.match(r"[A-Za-z][\w+]+:/", str(path)))


class Index:
    def __init__(self, path: Path) -> None:
        if is_url(path):
            raise InputError(
                "an index to publish to is a folder, not a URL",
                "Give the folder that your server serves, or that you upload from.",
            )
        self.path = path
        self._current = path / "current"
        self._generations = path / "generations"

    def state(self) -> State:
        """What is being served."""
        if not self._current.is_symlink():
            raise InputError(f"there is no index in {self.path}", "Check --index.")
        file = self._current / _STATE
        try:
            return State.model_validate_json(file.read_bytes())
        except (FileNotFoundError, ValidationError) as error:
            raise InputError(
                f"{file} is damaged, or was written by a newer prodwheels",
                f"Upgrade prodwheels, or point {self._current} at the generation before it.",
            ) from error

    def add(
        self,
        wheels: Sequence[Path],
        *,
        name: str | None = None,
        staged: bool = False,
        keep: int | None = None,
    ) -> WheelSet:
        """Add wheels that were already judged fit. A set's default name comes from its content."""
        if name is not None and not _SET_NAME.fullmatch(name):
            raise InputError(f"'{name}' cannot name a set", "Use letters, digits, '.' and '-'.")
        files, metadata = {}, {}
        for wheel in wheels:
            if wheel.name in files:
                raise InputError(f"{wheel.name} is given twice", "Give each wheel once.")
            files[wheel.name], metadata[wheel.name] = _describe(wheel)
        name = name or _content_name(files)
        with self._locked(create=True) as old:
            new = old.with_set(name, files, "staged" if staged else "released")
            for wheel in wheels:
                stored = self.path / FILES / wheel.name
                if wheel.name not in old.wheels() or not stored.exists():
                    _copy(wheel, stored, files[wheel.name].sha256)
                    _write(stored.with_name(f"{wheel.name}.metadata"), metadata[wheel.name])
            self._commit(old, new.retaining(keep))
        return new.named(name)

    def promote(self, name: str, keep: int | None = None) -> WheelSet:
        with self._locked() as old:
            new = old.with_status(name, "released")
            self._commit(old, new.retaining(keep))
        return new.named(name)

    def roll_back(self, name: str | None = None, keep: int | None = None) -> WheelSet:
        """Withdraw a released set, by default the newest."""
        with self._locked() as old:
            chosen = old.named(name) if name else old.newest_release()
            if chosen.status == "staged":
                raise InputError(
                    f"the set '{name}' is only staged", "Leave it: users never see it."
                )
            new = old.with_status(chosen.name, "withdrawn")
            self._commit(old, new.retaining(keep))
        return new.named(chosen.name)

    def prune(self, keep: int) -> None:
        with self._locked() as old:
            self._commit(old, old.retaining(keep))

    @contextmanager
    def _locked(self, create: bool = False) -> Iterator[State]:
        if not create:
            self.state()
        self._refuse_foreign_folder()
        self._generations.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            if not self._current.is_symlink():
                self._serve(State())
            yield self.state()

    def _refuse_foreign_folder(self) -> None:
        """We delete what no set lists, and a copy that followed the links cannot be switched."""
        for name in (*CHANNELS, self._current.name, FILES):
            entry = self.path / name
            if entry.exists() and not (
                self._generations.is_dir() if name == FILES else entry.is_symlink()
            ):
                raise InputError(
                    f"{entry} was not made by prodwheels, or was copied without its links",
                    "Give --index a new folder, or the one that was first published to.",
                )

    def _commit(self, old: State, new: State) -> None:
        if new != old:
            self._serve(new)
        for channel in CHANNELS:
            if not (self.path / channel).is_symlink():
                (self.path / channel).symlink_to(f"{self._current.name}/{channel}")
        if new != old:
            # An install that read the old pages a moment ago can still finish.
            self._sweep(old.wheels() | new.wheels())

    def _served(self) -> int:
        return int(self._current.readlink().name) if self._current.is_symlink() else 0

    def _serve(self, state: State) -> None:
        generation = self._generations / str(self._served() + 1)
        shutil.rmtree(generation, ignore_errors=True)  # Left by a publisher that was killed.
        _write(generation / _STATE, state.model_dump_json(by_alias=True, indent=1).encode())
        for path, text in pages(state):
            _write(generation / path, text.encode())
        link = self.path / ".next"
        link.unlink(missing_ok=True)
        link.symlink_to(generation.relative_to(self.path))
        link.replace(self._current)

    def _sweep(self, wheels: set[str]) -> None:
        served = self._served()
        for generation in list(self._generations.iterdir()):
            if generation.name not in (str(served), str(served - 1)):
                shutil.rmtree(generation, ignore_errors=True)
        for file in list((self.path / FILES).iterdir()):
            if file.name.removesuffix(".metadata") not in wheels:
                file.unlink()


def _describe(wheel: Path) -> tuple[File, bytes]:
    with WheelReader(wheel) as reader:
        metadata = reader.read(f"{reader.dist_info}/METADATA")
        requires_python = str(reader.metadata.get("Requires-Python", "")).strip()
    file = File(
        sha256=sha256_file(wheel),
        size=wheel.stat().st_size,
        metadata_sha256=hashlib.sha256(metadata).hexdigest(),
        requires_python=requires_python,
        uploaded=now(),
    )
    return file, metadata


def _content_name(files: Mapping[str, File]) -> str:
    listing = json.dumps(sorted((name, file.sha256) for name, file in files.items()))
    return hashlib.sha256(listing.encode()).hexdigest()[:12]


def _copy(wheel: Path, destination: Path, sha256: str) -> None:
    digest = hashlib.sha256()
    with wheel.open("rb") as source, atomic_write(destination) as copy:
        while chunk := source.read(1 << 20):
            digest.update(chunk)
            copy.write(chunk)
        if digest.hexdigest() != sha256:
            raise ProdwheelsError(
                f"{wheel} changed while it was being published", "Let its build finish first."
            )
        copy.flush()
        os.fsync(copy.fileno())


def _write(path: Path, data: bytes) -> None:
    with atomic_write(path) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
