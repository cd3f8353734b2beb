"""Finding recipes, and laying one over another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prodwheels.errors import InputError, suggest
from prodwheels.files import read_toml
from prodwheels.recipe.evidence import Evidence
from prodwheels.recipe.model import Recipe
from prodwheels.recipe.template import bind_recipe_dir
from prodwheels.recipe.validation import validate
from prodwheels.recipe_files import RECIPE_FILE, recipe_files


def load_recipe(name: str, folders: Sequence[Path] = ()) -> Recipe:
    """Load a recipe by its name, or by the path of its file or folder."""
    files = recipe_files(folders)
    path = Path(name)
    if "/" in name or name.endswith(".toml"):
        file = (path / RECIPE_FILE if path.is_dir() else path).resolve()
    else:
        file = _find(name.lower(), files, passed=())
    return _load(file, files, passed=())[0]


def feature_evidence(
    folders: Sequence[Path] = (), also: Sequence[str] = ()
) -> dict[str, tuple[Evidence, ...]]:
    """What proves each feature, gathered from every recipe. `also` may name some by path."""
    evidence: dict[str, dict[Evidence, None]] = {}
    for name in dict.fromkeys((*dict(recipe_files(folders)), *also)):
        for feature_name, feature in load_recipe(name, folders).features.items():
            evidence.setdefault(feature_name, {}).update(dict.fromkeys(feature.evidence))
    return {name: tuple(rules) for name, rules in evidence.items()}


def _find(name: str, files: list[tuple[str, Path]], passed: tuple[Path, ...]) -> Path:
    for candidate, file in files:
        if candidate == name and file not in passed:
            return file
    if any(candidate == name for candidate, _ in files):
        raise InputError(
            f"{passed[-1]}: extending '{name}' leads back to this recipe", "Correct `extends`."
        )
    where = f"{passed[-1]}: extends an " if passed else ""
    raise InputError(f"{where}unknown recipe '{name}'", suggest(name, dict(files)))


def _load(
    file: Path, files: list[tuple[str, Path]], passed: tuple[Path, ...]
) -> tuple[Recipe, dict[str, Any]]:
    data = _bound(read_toml(file), str(file.parent))
    recipe = validate(Recipe, data, file)
    if recipe.extends:
        passed = (*passed, file)
        base = _load(_find(recipe.extends, files, passed), files, passed)[1]
        data = _overlay(base, data)
        recipe = validate(Recipe, data, file)
    _check_features(recipe, file)
    return recipe, data


def _bound(value: Any, folder: str) -> Any:
    if isinstance(value, dict):
        return {key: _bound(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_bound(item, folder) for item in value]
    return bind_recipe_dir(value, folder) if isinstance(value, str) else value


def _overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Lay one recipe's data over another's.

    Tables merge and values are replaced, but rules add up in the order that lets `top` win.
    """
    merged = dict(base)
    for key, value in top.items():
        below = base.get(key)
        if isinstance(value, dict) and isinstance(below, dict):
            value = _overlay(below, value)
        elif below and key in ("build", "evidence", "smoke"):
            value = [*below, *value]
        elif below and key == "support":
            value = [*value, *below]
        merged[key] = value
    return merged


def _check_features(recipe: Recipe, file: Path) -> None:
    earlier: list[str] = []
    for name, feature in recipe.features.items():
        if not feature.evidence:
            raise InputError(
                f"{file}: the feature '{name}' has no evidence",
                f"Add [[features.{name}.evidence]], so that a build can prove it.",
            )
        for needed in (needed for support in feature.support for needed in support.needs):
            if needed not in earlier:
                raise InputError(
                    f"{file}: the feature '{name}' needs '{needed}', which is not defined above it",
                    suggest(needed, earlier),
                )
        earlier.append(name)
