"""Where recipes are, and their TOML as it stands. `recipe` validates it.

A scan needs only the bundled recipes' evidence and parts, and loading pydantic to validate them
would take longer than scanning most wheels.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from prodwheels import resources
from prodwheels.errors import InputError
from prodwheels.files import read_toml

RECIPE_FILE = "recipe.toml"


def recipe_files(folders: Sequence[Path] = ()) -> list[tuple[str, Path]]:
    """Every recipe's name and file. The user's folders come first, so theirs win."""
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"there is no recipe folder {folder}", "Check --recipe-dir.")
    return [
        (file.parent.name, file)
        for folder in (*folders, resources.recipes_dir())
        for file in sorted(folder.resolve().glob(f"*/{RECIPE_FILE}"))
    ]


def bundled_tables(key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each `[KEY.NAME]` table of the bundled recipes, with its name."""
    for _, file in recipe_files():
        if f"[{key}.".encode() in file.read_bytes():
            yield from read_toml(file)[key].items()


def as_fields(table: dict[str, Any]) -> dict[str, Any]:
    """A table's keys as Python names, and its lists as tuples."""
    return {
        key.replace("-", "_"): tuple(value) if isinstance(value, list) else value
        for key, value in table.items()
    }
