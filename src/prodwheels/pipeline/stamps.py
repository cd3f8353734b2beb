"""What each stage last finished with, so that a stage whose inputs are the same is skipped."""

import hashlib
import json
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from prodwheels import resources
from prodwheels.owned import OwnedFolder
from prodwheels.pipeline.hashes import state
from prodwheels.recipe.work_folder import STAMPS_FILE

_SCHEMA = 1


def digest(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()


def identities(files: Iterable[Path]) -> list[tuple[str, str]]:
    """A digest of the files' metadata.

    Differs after any change to the files, without reading them, but after a mere copy too.

    For a stage that is dear to run again, use `Context.contents`.
    """
    return [(str(file), state(file.stat())) for file in files]


def first_release_identities(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """How the first release knew files. Only to recognise its stamps, and so keep its objects."""
    return [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]


def contents(files: Iterable[Path]) -> str:
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(files)])


@cache
def tool_digest() -> str:
    """A digest of prodwheels itself.

    A newer prodwheels repairs and checks again, though it compiles nothing again.
    """
    folders = (Path(resources.__file__).parent, resources.runtime_dir())
    return contents(file for folder in folders for file in folder.rglob("*.py"))


def writer_digest() -> str:
    """A digest of what decides the bytes of any wheel that prodwheels writes, but its files."""
    return digest(tool_digest(), os.environ.get("SOURCE_DATE_EPOCH"))


class Stamps:
    def __init__(self, folder: Path) -> None:
        self._path = folder / STAMPS_FILE
        try:
            stored = json.loads(self._path.read_text())
        except (FileNotFoundError, ValueError):
            stored = {}
        self._stages: dict[str, Any] = stored["stages"] if stored.get("schema") == _SCHEMA else {}

    def is_current(self, stage: str, inputs: str) -> bool:
        entry = self._stages.get(stage)
        return bool(entry and entry["inputs"] == inputs) and all(
            path.exists() for path in self.outputs(stage)
        )

    def has(self, stage: str) -> bool:
        return stage in self._stages

    def outputs(self, stage: str) -> tuple[Path, ...]:
        return tuple(map(Path, self._stages[stage]["outputs"]))

    def result(self, stage: str) -> Any:
        return self._stages[stage]["result"]

    def forget(self, stage: str) -> None:
        """Call before a stage changes anything: interrupted, it is then current for no input."""
        if self._stages.pop(stage, None):
            self._save()

    def forget_all(self) -> None:
        self._stages = {}
        self._save()

    def record(
        self, stage: str, inputs: str, outputs: Iterable[Path] = (), result: object = None
    ) -> None:
        self._stages[stage] = {"inputs": inputs, "outputs": [*map(str, outputs)], "result": result}
        self._save()

    def _save(self) -> None:
        text = json.dumps({"schema": _SCHEMA, "stages": self._stages}, indent=1)
        OwnedFolder(self._path.parent).write_text(STAMPS_FILE, text)
