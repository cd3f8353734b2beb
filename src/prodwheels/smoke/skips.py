"""Known failures, as data. A skipped check still runs, so that we learn when it passes again."""

import re
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from prodwheels.errors import InputError
from prodwheels.files import read_toml
from prodwheels.recipe.base import Table
from prodwheels.recipe.condition import Specifier, as_list, in_range
from prodwheels.recipe.validation import validate
from prodwheels.smoke.results import Check
from prodwheels.targets import parse_targets, split_words

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _target_globs(value: object) -> object:
    items = as_list(value)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return items
    words = split_words(*items)
    globs = [word.lower() for word in words if "*" in word]
    names = [word for word in words if "*" not in word]
    try:
        return [*globs, *(target.base for name in names for target in parse_targets(name))]
    except InputError as error:
        raise ValueError(f"{error.message}. {error.hint}") from None


def _date(value: object) -> object:
    """Read a date. pydantic would read the number 20270131 as seconds since 1970."""
    if isinstance(value, date):
        return value
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"'{value}' is not a date such as 2027-01-31") from None


class Skip(Table):
    check: _Text = Field(description="The check's name; `*` matches any text.")
    targets: Annotated[tuple[str, ...], BeforeValidator(_target_globs)] = Field(
        min_length=1, description="Targets, families or globs; `cpu` for checks on the host."
    )
    version: Specifier = Field(default="", description="The tested distribution's version range.")
    reason: _Text = Field(description="Why it fails.")
    expires: Annotated[date, BeforeValidator(_date)] = Field(description="Its last valid day.")

    def names(self, check: Check) -> bool:
        # Not fnmatch: the brackets around a pytest parameter are plain text.
        pattern = ".*".join(map(re.escape, self.check.split("*")))
        return bool(re.fullmatch(pattern, check.name, re.IGNORECASE))

    def covers(self, check: Check) -> bool:
        return (
            self.names(check)
            and any(fnmatchcase(check.target, glob) for glob in self.targets)
            and in_range(check.version or "0", self.version)
        )


class SkipList(Table):
    format_version: Literal[1] = Field(alias="schema", description="The format's version: 1.")
    skip: tuple[Skip, ...] = ()


def read_skips(path: Path) -> tuple[Skip, ...]:
    return validate(SkipList, read_toml(path), path).skip
