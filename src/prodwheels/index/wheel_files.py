"""The folder `files/`: each wheel, and its metadata beside it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from prodwheels.archive import WheelReader
from prodwheels.errors import ProdwheelsError
from prodwheels.files import sha256_file
from prodwheels.index.durable import write_new
from prodwheels.index.pages import FILES
from prodwheels.index.state import File, State, now
from prodwheels.owned import OwnedFolder


def describe(wheel: Path) -> File:
    with WheelReader(wheel) as reader:
        requires_python = str(reader.metadata.get("Requires-Python", "")).strip()
    return File(
        sha256=sha256_file(wheel),
        size=wheel.stat().st_size,
        metadata_sha256=hashlib.sha256(_metadata(wheel)).hexdigest(),
        requires_python=requires_python,
        uploaded=now(),
    )


class WheelFiles:
    def __init__(self, index: OwnedFolder) -> None:
        self._index = index
        self.folder = index.root / FILES

    def holds(self, name: str, file: File, *, by_hash: bool) -> bool:
        """Whether the wheel is there whole. Its size alone shows a copy that was cut short."""
        path = self.folder / name
        if not path.is_file() or path.stat().st_size != file.size:
            return False
        return not by_hash or sha256_file(path) == file.sha256

    def lacking_metadata(self, state: State) -> list[str]:
        """The wheels on the disk whose metadata is missing or damaged."""
        return [
            name
            for name in sorted(state.wheels())
            if self.holds(name, state.files[name], by_hash=False)
            and not _has_hash(self.folder / f"{name}.metadata", state.files[name].metadata_sha256)
        ]

    @contextmanager
    def prepared(self, wheels: Mapping[str, Path], state: State) -> Iterator[list[Path]]:
        """Copies of `wheels`, and all metadata that is lacking, in scratch and ready for `put`."""
        described = {name: self.folder / name for name in self.lacking_metadata(state)}
        with OwnedFolder(self._index.make(FILES)).scratch() as scratch:
            for name, wheel in wheels.items():
                described[name] = write_new(scratch / name, _checked(wheel, state.files[name]))
            for name, wheel in described.items():
                write_new(scratch / f"{name}.metadata", [_metadata(wheel)])
            yield sorted(scratch.iterdir())

    def put(self, prepared: Iterable[Path]) -> None:
        for file in prepared:
            self._index.move(file, self.folder / file.name)

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            self._index.remove(self.folder / f"{name}.metadata")
            self._index.remove(self.folder / name)


def _has_hash(path: Path, sha256: str) -> bool:
    return path.is_file() and sha256_file(path) == sha256


def _metadata(wheel: Path) -> bytes:
    with WheelReader(wheel) as reader:
        return reader.read(f"{reader.dist_info}/METADATA")


def _checked(wheel: Path, file: File) -> Iterator[bytes]:
    digest = hashlib.sha256()
    with wheel.open("rb") as source:
        while chunk := source.read(1 << 20):
            digest.update(chunk)
            yield chunk
    if digest.hexdigest() != file.sha256:
        raise ProdwheelsError(
            f"{wheel} changed while it was being published", "Let its build finish first."
        )
