"""Which commit of which repository to check out: manifests, related_commits and pin files."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Asked:
    """What the command line says about one recipe's source."""

    repo: str = ""
    ref: str = ""
    require_pin: bool | None = None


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


def choose_pin(
    recipe: Recipe, checkouts: Mapping[str, Path], listed: Pin | None, asked: Asked
) -> tuple[Pin, str]:
    """What to check out, and the other checkout's file that chose it, or "".

    A flag comes first, then a manifest or a lock, then the other checkout, then the recipe.
    """
    if listed and not (asked.repo or asked.ref):
        return listed, ""
    repo, ref, pinned_by = (
        (listed.repo, listed.commit, "") if listed else default_pin(recipe, checkouts)
    )
    repo = asked.repo or repo
    if not repo:
        raise InputError(
            f"the recipe '{recipe.name}' names no repository",
            f"Give --gitrepo-origin {recipe.name}=URL.",
        )
    if asked.ref:
        ref, pinned_by = asked.ref, ""
    elif not listed and not pinned_by:
        _refuse_default_ref(recipe, checkouts, asked.require_pin)
    try:
        # git runs inside the checkout, where a relative path would mean something else.
        pin = Pin(repo=os.path.abspath(repo) if os.path.exists(repo) else repo, commit=ref)
    except ValueError:
        raise InputError(
            f"the repository or the ref of {recipe.name} is blank, or starts with '-'",
            "Check --gitrepo-origin and --repo-hashtag.",
        ) from None
    if not listed:
        return pin, pinned_by
    # From a mirror, or at another commit, a lock's patches still belong to the source.
    changed = {"repo": pin.repo, "commit": pin.commit, "branch": "" if asked.ref else listed.branch}
    return listed.model_copy(update=changed), ""


def _refuse_default_ref(
    recipe: Recipe, checkouts: Mapping[str, Path], require_pin: bool | None
) -> None:
    """The newest commit of a project seldom builds against an older torch, or works with it."""
    source, leader = recipe.source, pinning_recipe(recipe)
    has_leader = leader in checkouts and checkouts[leader].is_dir()
    if require_pin is None:
        # Only ROCm's fork has related_commits, so a project that nothing else pins is let through.
        require_pin = has_leader and bool(source.pin_file)
    if source.ref and not (leader and require_pin):
        return
    flag = f"--repo-hashtag {recipe.name}=REF"
    if not has_leader:
        fix = f"Check out {leader} first, or give {flag}." if leader else f"Give {flag}."
        raise InputError(f"no commit of {recipe.name} is named", fix)
    files = (place.partition("/")[2] for place in (source.related_commits, source.pin_file))
    raise InputError(
        f"no commit of {recipe.name} is named: {checkouts[leader]} has no pin for it, "
        f"in {' or '.join(filter(None, files))}",
        f"Give {flag}, with the tag or commit that goes with this {leader}.",
    )
