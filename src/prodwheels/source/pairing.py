"""Warnings about checkouts that may not go with the checkout that pins them."""

import re
from collections.abc import Mapping
from pathlib import Path

from prodwheels.errors import InputError
from prodwheels.recipe import Recipe
from prodwheels.source.fetch import fetched_commit
from prodwheels.source.git import commit_of, git, is_repository
from prodwheels.source.pins import default_pin, pinning_recipe


def unpinned_warning(recipe: Recipe, checkouts: Mapping[str, Path]) -> str:
    """Warn of a project at its default branch, where another checkout could have pinned it."""
    leader = pinning_recipe(recipe)
    if leader not in checkouts:
        return ""
    why = "does not pin it" if checkouts[leader].is_dir() else "is not there to pin it"
    return (
        f"{recipe.name} is at the tip of {recipe.source.ref}, which may not go with your {leader}: "
        f"{checkouts[leader]} {why}"
    )


def unreleased_warning(recipe: Recipe, checkouts: Mapping[str, Path]) -> str:
    """Warn that a pinned commit is not a release.

    torch's pins are what its CI tested. The other projects cut their releases afterwards.
    """
    leader, source = pinning_recipe(recipe), recipe.source
    tag = _release_tag(checkouts[leader])
    version_file = checkouts[recipe.name] / source.version_file
    text = version_file.read_text(errors="replace") if version_file.is_file() else ""
    stated = re.search(source.version_pattern, text)
    if not tag or not stated or _is_release(stated[1]) or _release_tag(checkouts[recipe.name]):
        return ""
    return (
        f"{leader} {tag} pins {recipe.name} {stated[1]}, a commit from before its release. "
        f"For the release, give --repo-hashtag {recipe.name}=TAG"
    )


def left_behind_warning(recipe: Recipe, checkouts: Mapping[str, Path]) -> str:
    """Warn of a project that was checked out earlier, when the checkout that pins it has moved."""
    folder = checkouts[recipe.name]
    if not is_repository(folder):
        return ""
    try:
        _, ref, pinned_by = default_pin(recipe, checkouts)
    except InputError as error:  # Nobody asked for this project.
        return error.message
    # A pin may be a branch or a tag, which only the server could turn into a commit.
    if not pinned_by or not re.fullmatch(r"[0-9a-fA-F]{7,64}", ref):
        return ""
    if commit_of(folder, ref) == fetched_commit(folder):
        return ""
    return (
        f"{folder} is not at {ref[:12]}, which {pinned_by} pins. "
        f"`prodwheels checkout {recipe.name}` moves it there"
    )


def _release_tag(folder: Path) -> str:
    commit = fetched_commit(folder)
    tags = git(folder, "tag", "--points-at", commit).split() if commit else []
    return next(filter(_is_release, tags), "")


def _is_release(version: str) -> bool:
    return bool(re.fullmatch(r"v?\d+(\.\d+)+", version))
