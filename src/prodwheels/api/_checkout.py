"""`api.checkout`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prodwheels import arguments
from prodwheels.api._call import Succeeded, api_call, as_printed
from prodwheels.api._pin_files import pins_of_lock, pins_of_manifest, pins_of_manifest_url
from prodwheels.arguments import Paths, Settings, StrPath, Texts, per_recipe
from prodwheels.build_flags import THEROCK_PROJECTS
from prodwheels.errors import InputError, suggest
from prodwheels.files import read_text, write_text
from prodwheels.progress import Progress
from prodwheels.recipe import Recipe, load_recipe, recipe_files
from prodwheels.source import FetchOptions, Patch, Pin, fetch, pairing, pinning_recipe
from prodwheels.source.pins import Asked, choose_pin

_TORCH = THEROCK_PROJECTS["pytorch"]
Recipes = Mapping[str, Recipe]


@dataclass(frozen=True)
class CheckedOut:
    pin: Pin  # With its commit in full.
    path: Path
    pinned_by: str | None  # The recipe whose checkout chose the commit, if one did.

    def to_json(self) -> dict[str, Any]:
        return {
            **self.pin.model_dump(exclude={"patches"}),
            "patches": [patch.name for patch in self.pin.patches],
            "path": str(self.path),
            "pinned_by": self.pinned_by,
        }


@dataclass(frozen=True)
class CheckoutResult(Succeeded):
    sources: Mapping[str, CheckedOut]  # By recipe.
    warnings: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return as_printed({"sources": {name: one.to_json() for name, one in self.sources.items()}})


def checkout(
    recipes: Paths | None = None,
    *,
    projects: Texts | None = None,
    recipe_dir: Paths | None = None,
    checkout_root: StrPath | None = None,
    checkout_dir: StrPath | None = None,
    torch_dir: StrPath | None = None,
    write_manifest: StrPath | None = None,
    gitrepo_origin: Settings | None = None,
    repo_hashtag: Settings | None = None,
    require_related_commit: bool | None = None,
    expected_pytorch_git_ref: str | None = None,
    manifest: StrPath | None = None,
    manifest_url: str | None = None,
    lock: StrPath | None = None,
    patch: Settings | None = None,
    hipify: bool | None = None,
    submodules: bool = True,
    depth: int | None = None,
    jobs: int = 8,
    progress: Progress | None = None,
) -> CheckoutResult:
    """Fetch sources at pinned commits: those of a flag, else of a file, else of torch's pins."""
    with api_call(progress) as reporter:
        arguments.require_positive("--depth", depth)
        arguments.require_positive("--jobs", jobs)
        recipe_dirs = arguments.paths(recipe_dir)
        known = {name: load_recipe(name, recipe_dirs) for name in dict(recipe_files(recipe_dirs))}
        listed = _listed_pins(lock, manifest, manifest_url, known)
        _require_torch_branch(listed, expected_pytorch_git_ref)
        names = [*arguments.texts(recipes), *arguments.words(projects)]
        wanted = _wanted(names, recipe_dirs, known, listed)
        folders = _folders(known, wanted, Path(checkout_root or "."), torch_dir, checkout_dir)
        origins = per_recipe(arguments.texts(gitrepo_origin), wanted, "--gitrepo-origin")
        refs = per_recipe(arguments.texts(repo_hashtag), wanted, "--repo-hashtag")
        patches = _patches(arguments.texts(patch), wanted)
        options = FetchOptions(depth, jobs, submodules, reporter.status)

        sources, notes = {}, []
        for recipe in sorted(wanted.values(), key=lambda recipe: bool(pinning_recipe(recipe))):
            name = recipe.name
            asked = Asked(origins.get(name, ""), refs.get(name, ""), require_related_commit)
            pin, pinned_by = choose_pin(recipe, folders, listed.get(name), asked)
            changes = {
                "patches": (*pin.patches, *patches[name]),
                "hipify": pin.hipify if hipify is None else hipify,
            }
            pin = fetch(recipe, pin.model_copy(update=changes), folders[name], options)
            sources[name] = CheckedOut(pin, folders[name], pinned_by)
            if pinned_by:
                notes.append(pairing.unreleased_warning(recipe, folders))
            elif not asked.ref and name not in listed:
                notes.append(pairing.unpinned_warning(recipe, folders))
        warnings = tuple(filter(None, (*notes, *_left_behind(known, wanted, folders))))
        for warning in warnings:
            reporter.warning(warning)
        if write_manifest is not None:
            _write_manifest(Path(write_manifest), wanted, sources)
        return CheckoutResult(sources, warnings)


def _listed_pins(
    lock: StrPath | None, manifest: StrPath | None, url: str | None, known: Recipes
) -> dict[str, Pin]:
    arguments.refuse_together({"--manifest": manifest, "--manifest-url": url, "--lock": lock})
    if lock:
        return pins_of_lock(Path(lock))
    if manifest:
        return pins_of_manifest(Path(manifest), known)
    return pins_of_manifest_url(url, known) if url else {}


def _require_torch_branch(listed: Mapping[str, Pin], expected: str | None) -> None:
    branch = listed[_TORCH].branch if _TORCH in listed else ""
    if expected and branch != expected:
        raise InputError(
            f"the file's pytorch branch is '{branch}', not '{expected}'",
            "Give the manifest of that branch.",
        )


def _wanted(
    words: Sequence[str], recipe_dirs: Sequence[Path], known: Recipes, listed: Mapping[str, Pin]
) -> dict[str, Recipe]:
    by_folder = {recipe.folder: name for name, recipe in known.items()}
    names = [by_folder.get(word.lower(), word) for word in words or listed or ["pytorch"]]
    recipes = {recipe.name: recipe for recipe in (load_recipe(n, recipe_dirs) for n in names)}
    for name in recipes:
        if listed and name not in listed:
            raise InputError(f"the file does not list {name}", suggest(name, listed))
    return recipes


def _folders(
    known: Recipes,
    wanted: Recipes,
    root: Path,
    torch_dir: StrPath | None,
    checkout_dir: StrPath | None,
) -> dict[str, Path]:
    """Return where each recipe's checkout is, or will be."""
    folders = {name: root.resolve() / one.folder for name, one in {**known, **wanted}.items()}
    if torch_dir:
        if _TORCH not in wanted and not Path(torch_dir).is_dir():
            raise InputError(f"there is no folder {torch_dir}", "Check --torch-dir.")
        folders[_TORCH] = Path(torch_dir).resolve()
    if checkout_dir:
        if len(wanted) > 1:
            raise InputError("--checkout-dir is for one recipe", "Give --checkout-root instead.")
        (name,), folder = wanted, Path(checkout_dir).resolve()
        if torch_dir and name == _TORCH and folder != folders[name]:
            raise InputError(
                "--checkout-dir and --torch-dir give torch different folders",
                "Leave out one of the two.",
            )
        folders[name] = folder
    return folders


def _patches(given: Sequence[str], recipes: Recipes) -> dict[str, list[Patch]]:
    patches: dict[str, list[Patch]] = {name: [] for name in recipes}
    for setting in given:
        ((name, text),) = per_recipe([setting], recipes, "--patch").items()
        path = Path(text).expanduser()
        files = sorted(path.glob("*.patch")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} has no .patch file", "Check --patch.")
        patches[name] += [Patch(name=file.name, text=read_text(file)) for file in files]
    return patches


def _left_behind(known: Recipes, wanted: Recipes, folders: dict[str, Path]) -> Iterator[str | None]:
    """Yield a warning for each checkout that a moved one pins, and that was not moved with it."""
    for name, recipe in known.items():
        if name not in wanted and pinning_recipe(recipe) in wanted:
            yield pairing.left_behind_warning(recipe, folders)


def _write_manifest(file: Path, recipes: Recipes, sources: Mapping[str, CheckedOut]) -> None:
    entries = {}
    for name, source in sources.items():
        fields = {"repo": source.pin.repo, "commit": source.pin.commit, "branch": source.pin.branch}
        entries[recipes[name].folder] = {key: value for key, value in fields.items() if value}
    write_text(file, json.dumps({"schema_version": 1, **entries}, indent=2))
