"""The lock file: what a build was made from, so that it can be made again."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

from pydantic import Field

from prodwheels import __version__
from prodwheels.errors import InputError
from prodwheels.files import read_json, write_text
from prodwheels.plan.model import Choice, Plan, Request, Step
from prodwheels.plan.step import inherited
from prodwheels.process.redact import redactor
from prodwheels.recipe import Profile, Recipe, recipe_files
from prodwheels.recipe.base import Table
from prodwheels.recipe.model import Name, RequirementText
from prodwheels.recipe.validation import validate
from prodwheels.source import Pin, pin_of
from prodwheels.targets import Backend


class LockedRecipe(Table):
    version: str
    digest: str
    source: Pin | None = None  # None for a tree that is not a git checkout.


class Lock(Table):
    format_version: Literal[1] = Field(alias="schema")
    prodwheels: str
    recipes: dict[Name, LockedRecipe] = Field(min_length=1)
    targets: tuple[str, ...]
    features: dict[str, Choice] = Field(default={})
    profile: Profile = "release"
    version_suffix: str | None = None
    build_number: int = Field(default=1, ge=1)
    commit_in_version: bool = False
    toolchains: dict[Backend, str] = Field(default={})
    env: dict[str, str] = Field(default={})
    requires: dict[str, tuple[RequirementText, ...]] = Field(default={})


def read_lock(path: Path) -> Lock:
    return validate(Lock, read_json(path), path)


def make_lock(request: Request, recipe_dirs: Sequence[Path]) -> Lock:
    recipes = {}
    for recipe in request.recipes:
        checkout = request.checkouts[recipe.name]
        recipes[recipe.name] = LockedRecipe(
            version=checkout.version,
            digest=_recipe_digest(recipe, recipe_dirs),
            source=pin_of(checkout.path) if checkout.path and checkout.commit else None,
        )
    return Lock.model_validate(
        {
            "schema": 1,
            "prodwheels": __version__,
            "recipes": recipes,
            "targets": [str(target) for target in request.targets],
            "features": request.features,
            "profile": request.profile,
            "version-suffix": request.version_suffix,
            "build-number": request.build_number,
            "commit-in-version": request.commit_in_version,
            "toolchains": {backend: found.version for backend, found in request.toolchains.items()},
            "env": _lockable(request.recipes, request.user_env),
            "requires": request.locked_requires,
        }
    )


def with_installed_requires(lock: Lock, plan: Plan) -> Lock:
    """After a build: the exact packages that each of its venvs took from an index."""
    requires = {
        f"{variant.backend}/{step.recipe.name}": _installed(step)
        for variant in plan.variants
        for step in variant.steps
    }
    return lock.model_copy(update={"requires": requires})


def write_lock(path: Path, lock: Lock) -> None:
    data = lock.model_dump(mode="json", by_alias=True)
    write_text(path, json.dumps(data, indent=2, ensure_ascii=False) + "\n")


def locked_environment(
    lock: Lock, recipes: Sequence[Recipe], env: Mapping[str, str]
) -> dict[str, str]:
    """`env`, with the lock's variables in place of those that would change the result."""
    replaced = _lockable(recipes, env)
    return {name: value for name, value in env.items() if name not in replaced} | lock.env


def verify_lock(lock: Lock, request: Request, recipe_dirs: Sequence[Path]) -> list[str]:
    """Refuse another source or toolchain. Returns warnings for lesser differences."""
    for backend, toolchain in request.toolchains.items():
        if (locked := lock.toolchains.get(backend, toolchain.version)) != toolchain.version:
            raise InputError(
                f"the lock is for {backend} {locked}, and {toolchain.prefix} is "
                f"{toolchain.version}",
                f"Install that version, and name it with --{backend}-prefix.",
            )
    warnings = []
    for recipe in request.recipes:
        entry, checkout = lock.recipes[recipe.name], request.checkouts[recipe.name]
        if checkout.path and entry.source:
            pin = pin_of(checkout.path) if checkout.commit else None
            if not pin or (pin.commit, pin.patches) != (entry.source.commit, entry.source.patches):
                raise InputError(
                    f"{checkout.path} is not the locked source of {recipe.name}, "
                    f"{entry.source.commit[:12]} with {len(entry.source.patches)} patches",
                    "Name no source, and it will be fetched.",
                )
        elif checkout.path and not recipe.source.path:
            warnings.append(f"the lock has no commit to compare {checkout.path} with")
        if entry.digest != _recipe_digest(recipe, recipe_dirs):
            warnings.append(
                f"the {recipe.name} recipe differs from the one that prodwheels {lock.prodwheels} "
                "locked: is a --recipe-dir missing?"
            )
    return warnings


def _recipe_digest(recipe: Recipe, recipe_dirs: Sequence[Path]) -> str:
    text = recipe.model_dump_json(exclude_defaults=True)
    for _, file in recipe_files(recipe_dirs):  # They are elsewhere on another machine.
        text = text.replace(str(file.parent.parent), "")
    return hashlib.sha256(text.encode()).hexdigest()


def _lockable(recipes: Sequence[Recipe], env: Mapping[str, str]) -> dict[str, str]:
    redact = redactor(env)
    found = inherited(recipes, env)
    return {name: value for name, value in sorted(found.items()) if redact(value) == value}


def _installed(step: Step) -> tuple[str, ...]:
    folders = [str(folder) for folder in step.folder.venv.glob("lib/python*/site-packages")]
    # One with a direct URL is a wheel of this very build.
    found = (d for d in distributions(path=folders) if not d.read_text("direct_url.json"))
    return tuple(sorted(f"{d.name}=={d.version}" for d in found))
