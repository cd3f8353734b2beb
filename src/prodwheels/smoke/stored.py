"""The JSON files that one run leaves for another."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from prodwheels.files import read_json, write_text
from prodwheels.recipe.validation import validate


class Stored(BaseModel, frozen=True):
    format_version: Literal[1] = Field(default=1, alias="schema")

    @classmethod
    def read(cls, path: Path) -> Self:
        return validate(cls, read_json(path), path)

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(by_alias=True, indent=1) + "\n")
