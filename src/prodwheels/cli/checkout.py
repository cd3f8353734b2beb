"""prodwheels checkout"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prodwheels.cli.output import Output
from prodwheels.cli.request import per_recipe
from prodwheels.cli.therock import PROJECTS, default_root, positive
from prodwheels.errors import InputError, ProdwheelsError, suggest

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.recipe import Recipe
    from prodwheels.source import Patch, Pin

_MANIFEST_LIMIT = 1 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, either = parser.add_argument, argparse.BooleanOptionalAction
    add("recipes", nargs="*", metavar="RECIPE", help="default: all that are listed, else torch")
    add("--projects", default="", metavar="LIST", help="the same, by TheRock's names")
    add("--recipe-dir", action="append", default=[], type=Path, metavar="DIR", help="your recipes")
    add("--checkout-root", "--root-checkout-dir", type=Path, metavar="DIR", help="holds them all")
    add("--checkout-dir", type=Path, metavar="DIR", help="the folder itself, for one recipe")
    add("--torch-dir", type=Path, metavar="DIR", help="the checkout whose pins to follow")
    add("--write-manifest", type=Path, metavar="FILE", help="record the commits, as TheRock does")

    group = parser.add_argument_group("which commits: a flag, else a file, else torch's pins")
    add, repeated = group.add_argument, dict[str, Any](action="append", default=[])
    add("--gitrepo-origin", metavar="[RECIPE=]URL", help="the repository", **repeated)
    add("--repo-hashtag", metavar="[RECIPE=]REF", help="a branch, tag or commit", **repeated)
    add("--require-related-commit", action=either, help="whether a missing pin is an error")
    add("--expected-pytorch-git-ref", metavar="REF", help="fail if the file has another branch")
    add = group.add_mutually_exclusive_group().add_argument
    add("--manifest", type=Path, metavar="FILE", help="TheRock's manifest")
    add("--manifest-url", metavar="URL", help="the same, downloaded")
    add("--lock", type=Path, metavar="FILE", help="a lock file of `plan` or `build`")

    add = parser.add_argument_group("how").add_argument
    add("--patch", metavar="[RECIPE=]PATH", help="a patch, or a folder of them", **repeated)
    add("--hipify", action=either, help="convert for ROCm now; a build converts its own copy")
    add("--submodules", action=either, default=True, help="fetch them, recursively")
    add("--depth", type=positive, metavar="N", help="fetch only the last N commits")
    add("--jobs", "-j", type=positive, default=8, metavar="N", help="submodules fetched at once")
    parser.epilog = """examples:
  prodwheels checkout torch triton torchvision --repo-hashtag torch=main --depth 1
  prodwheels checkout --manifest manifest.json --checkout-root sources
  prodwheels checkout torch --repo-hashtag v2.9.1 --patch patches/"""


def run(args: argparse.Namespace, output: Output) -> int:
    from prodwheels.files import write_text
    from prodwheels.recipe import load_recipe, recipe_files
    from prodwheels.source import FetchOptions, fetch, pairing, pinning_recipe
    from prodwheels.source.pins import Asked, choose_pin

    known = {n: load_recipe(n, args.recipe_dir) for n in dict(recipe_files(args.recipe_dir))}
    root = (args.checkout_root or default_root()).resolve()
    listed = _listed_pins(args, known)
    recipes = _wanted(args, known, listed)
    folders = {name: root / recipe.folder for name, recipe in (known | recipes).items()}
    if args.torch_dir:
        if PROJECTS["pytorch"] not in recipes and not args.torch_dir.is_dir():
            raise InputError(f"there is no folder {args.torch_dir}", "Check --torch-dir.")
        folders[PROJECTS["pytorch"]] = args.torch_dir.resolve()
    if args.checkout_dir:
        if len(recipes) > 1:
            raise InputError("--checkout-dir is for one recipe", "Give --checkout-root instead.")
        folders[next(iter(recipes))] = args.checkout_dir.resolve()
    origins = per_recipe(args.gitrepo_origin, recipes, "--gitrepo-origin")
    refs = per_recipe(args.repo_hashtag, recipes, "--repo-hashtag")
    patches = _patches(args.patch, recipes)
    options = FetchOptions(args.depth, args.jobs, args.submodules, output.status)

    sources, warnings = {}, []
    for recipe in sorted(recipes.values(), key=lambda recipe: bool(pinning_recipe(recipe))):
        name = recipe.name
        asked = Asked(origins.get(name, ""), refs.get(name, ""), args.require_related_commit)
        pin, pinned_by = choose_pin(recipe, folders, listed.get(name), asked)
        hipify = pin.hipify if args.hipify is None else args.hipify
        pin = pin.model_copy(update={"patches": (*pin.patches, *patches[name]), "hipify": hipify})
        pin = fetch(recipe, pin, folders[name], options)
        sources[name] = {
            **pin.model_dump(exclude={"patches"}),
            "patches": [patch.name for patch in pin.patches],
            "path": str(folders[name]),
            "pinned_by": pinned_by,
        }
        if pinned_by:
            warnings.append(pairing.unreleased_warning(recipe, folders))
        elif not asked.ref and name not in listed:
            warnings.append(pairing.unpinned_warning(recipe, folders))
    for name, recipe in known.items():
        if name not in recipes and pinning_recipe(recipe) in recipes:
            warnings.append(pairing.left_behind_warning(recipe, folders))
    for warning in filter(None, warnings):
        output.warning(warning)
    if args.write_manifest:
        entries = {
            recipes[name].folder: {k: source[k] for k in ("repo", "commit", "branch") if source[k]}
            for name, source in sources.items()
        }
        write_text(args.write_manifest, json.dumps({"schema_version": 1, **entries}, indent=2))
    output.result({"sources": sources}, lambda console: _render(sources, console))
    return 0


def _listed_pins(args: argparse.Namespace, known: "dict[str, Recipe]") -> "dict[str, Pin]":
    from prodwheels.owned import temporary_folder
    from prodwheels.plan.lock import read_lock
    from prodwheels.source import read_manifest

    pins = {}
    if args.lock:
        pins = {name: e.source for name, e in read_lock(args.lock).recipes.items() if e.source}
        if not pins:
            raise InputError(f"{args.lock} has no source in git", "There is nothing to check out.")
    elif args.manifest or args.manifest_url:
        names = {recipe.folder: name for name, recipe in known.items() if not recipe.source.path}
        with temporary_folder() as folder:
            file = args.manifest or _download(args.manifest_url, folder / "manifest.json")
            pins = {names[key]: pin for key, pin in read_manifest(file, names).items()}
    if expected := args.expected_pytorch_git_ref:
        branch = pin.branch if (pin := pins.get(PROJECTS["pytorch"])) else ""
        if branch != expected:
            raise InputError(
                f"the file's pytorch branch is '{branch}', not '{expected}'",
                "Give the manifest of that branch.",
            )
    return pins


def _download(url: str, file: Path) -> Path:
    from http.client import HTTPException
    from urllib.request import urlopen

    from prodwheels.source import without_credentials

    if not url.lower().startswith(("https://", "http://")) or "@" in url.split("/")[2]:
        raise InputError(
            "--manifest-url takes an HTTP or HTTPS URL with no user name",
            "Download the file yourself, and give --manifest.",
        )
    try:
        with urlopen(url, timeout=60) as response:
            file.write_bytes(response.read(_MANIFEST_LIMIT))
    except (OSError, HTTPException) as error:
        why = error if isinstance(error, OSError) else type(error).__name__
        raise ProdwheelsError(
            f"cannot download {without_credentials(url)}: {why}", "Check --manifest-url."
        ) from None
    return file


def _wanted(
    args: argparse.Namespace, known: "dict[str, Recipe]", listed: "dict[str, Pin]"
) -> "dict[str, Recipe]":
    from prodwheels.recipe import load_recipe
    from prodwheels.targets import split_words

    by_folder = {recipe.folder: name for name, recipe in known.items()}
    words = [*args.recipes, *split_words(args.projects)]
    names = [by_folder.get(word.lower(), word) for word in words or listed or ["pytorch"]]
    recipes = {(recipe := load_recipe(name, args.recipe_dir)).name: recipe for name in names}
    for name in recipes:
        if listed and name not in listed:
            raise InputError(f"the file does not list {name}", suggest(name, listed))
    return recipes


def _patches(given: list[str], recipes: "dict[str, Recipe]") -> "dict[str, list[Patch]]":
    from prodwheels.files import read_text
    from prodwheels.source import Patch

    patches: dict[str, list[Patch]] = {name: [] for name in recipes}
    for setting in given:
        ((name, text),) = per_recipe([setting], recipes, "--patch").items()
        path = Path(text).expanduser()
        files = sorted(path.glob("*.patch")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} has no .patch file", "Check --patch.")
        patches[name] += [Patch(name=file.name, text=read_text(file)) for file in files]
    return patches


def _render(sources: dict[str, dict[str, Any]], console: "Console") -> None:
    for name, source in sources.items():
        notes = [source["branch"], *source["patches"], "hipified" * source["hipify"]]
        notes.append(source["pinned_by"] and f"pinned by {source['pinned_by']}")
        line = f"{name} {source['commit'][:12]} in {source['path']}"
        console.print(", ".join([line, *filter(None, notes)]))
