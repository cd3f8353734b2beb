"""The JSON files that one run leaves for another."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from prodwheels.errors import InputError
from prodwheels.files import read_text, write_text
from prodwheels.recipe.validation import validate


class Stored(BaseModel, frozen=True):
    format_version: Literal[1] = Field(default=1, alias="schema")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            data = json.loads(read_text(path))
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}:{error.lineno}: not JSON: {error.msg}", "Have prodwheels write it again."
            ) from error
        return validate(cls, data, path)

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(by_alias=True, indent=1) + "\n")
