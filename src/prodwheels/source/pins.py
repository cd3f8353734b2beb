"""Which commit of which repository to check out: manifests, related_commits and pin files."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from prodwheels.errors import InputError
from prodwheels.files import read_json, read_text
from prodwheels.recipe import Recipe
from prodwheels.recipe.base import Table
from prodwheels.recipe.validation import validate

_RELATED_COLUMNS = "os|source|project|branch|commit|origin"


def git_word(text: str) -> str:
    """A URL or a ref, which git must not take for an option."""
    if text.strip().startswith("-") or not text.strip():
        raise ValueError(f"'{text}' is not a repository, branch, tag or commit")
    return text.strip()


GitWord = Annotated[str, AfterValidator(git_word)]


class Patch(Table):
    name: str
    text: str


class Pin(Table):
    """Everything that it takes to make a source tree."""

    repo: GitWord
    commit: GitWord  # Until it has been fetched, a branch or a tag will do.
    branch: str = ""
    patches: tuple[Patch, ...] = ()
    hipify: bool = False


class _ManifestEntry(BaseModel):
    repo: GitWord
    commit: GitWord
    branch: str | None = None


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, _ManifestEntry] = Field(init=False)
    schema_version: Literal[1] | None = None


def read_manifest(path: Path, folders: Collection[str]) -> dict[str, Pin]:
    """TheRock's manifest, by checkout folder. It also lists things that are not built here."""
    data = {key.lower().replace("-", "_"): value for key, value in read_json(path).items()}
    wanted = {key: data[key] for key in ("schema_version", *folders) if key in data}
    entries = validate(_Manifest, wanted, path).model_extra
    if not entries:
        raise InputError(
            f"{path} names no project", f"A manifest has some of: {', '.join(sorted(folders))}."
        )
    return {
        folder: Pin(repo=entry.repo, commit=entry.commit, branch=entry.branch or "")
        for folder, entry in entries.items()
    }


def read_related_commits(path: Path) -> dict[str, Pin]:
    """Each project's first line for Ubuntu, which is the one that ROCm's own builds use."""
    pins: dict[str, Pin] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        fields = [field.strip().strip('"') for field in line.strip().removesuffix("|").split("|")]
        try:
            system, _, project, branch, commit, origin = fields
            pin = Pin(repo=origin, commit=commit, branch=branch)
        except ValueError:
            raise InputError(
                f"{path}:{number}: not a line of the form {_RELATED_COLUMNS}", "Correct that line."
            ) from None
        if system.lower() == "ubuntu":
            pins.setdefault(project.lower(), pin)
    if not pins:
        # Else every project would quietly get its newest commit.
        raise InputError(
            f"{path} has no line that starts with ubuntu", f"Write lines as {_RELATED_COLUMNS}."
        )
    return pins


def pinning_recipe(recipe: Recipe) -> str:
    """The recipe whose checkout says which commit of this one goes with it, or ""."""
    return (recipe.source.related_commits or recipe.source.pin_file).partition("/")[0]


def default_pin(recipe: Recipe, checkouts: Mapping[str, Path]) -> tuple[str, str, str]:
    """A repository, a ref and what chose them: another checkout's pin, else the recipe."""
    source = recipe.source

    def in_checkout(location: str) -> Path | None:
        name, _, relative = location.partition("/")
        path = checkouts[name] / relative if name in checkouts else None
        return path if path and path.is_file() else None

    table = in_checkout(source.related_commits)
    if table and (pin := read_related_commits(table).get(recipe.name)):
        return pin.repo, pin.commit, str(table)
    if file := in_checkout(source.pin_file):
        if not re.fullmatch(r"\w\S*", ref := read_text(file).strip()):
            raise InputError(f"{file} does not hold one commit", "Correct it.")
        return source.repository, ref, str(file)
    return source.repository, source.ref, ""
