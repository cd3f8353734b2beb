"""The arguments that `plan` and `build` share, and the request that they add up to."""

import argparse
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels import resources
from prodwheels.cli import therock
from prodwheels.errors import InputError, suggest

if TYPE_CHECKING:
    from prodwheels.plan import Choice, CompilerCache, Request
    from prodwheels.recipe import Recipe
    from prodwheels.source import Checkout
    from prodwheels.targets import Backend, Target
    from prodwheels.toolchain import Toolchain

DEFAULT_RECIPE = "canary"


def add_request_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("recipes", nargs="*", metavar="RECIPE", help="a name or a path (default: canary)")
    add("--targets", action="append", metavar="T", help="such as gfx90a,sm_90; @FILE reads a file")
    add("--feature", action="append", default=[], metavar="NAME=on|off|auto", help="default: auto")
    add(
        "--profile",
        choices=("release", "quick"),
        default="release",
        help="quick is unoptimised, for rehearsals, and says so in the version",
    )
    add("--source", action="append", default=[], metavar="[RECIPE=]DIR", help="a recipe's checkout")
    add(
        "--source-version",
        action="append",
        default=[],
        metavar="[RECIPE=]V",
        help="the source's version, in place of the one that it states",
    )
    add(
        "--recipe-dir",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="a folder of your own recipes, which come before the bundled ones",
    )
    add("--version-suffix", metavar="+LABEL", help="replaces +rocmV, +cuV or +cpu")

    add = parser.add_argument_group("machine").add_argument
    add("--rocm-prefix", type=Path, metavar="DIR", help="default: found as docs/building.md says")
    add("--cuda-prefix", type=Path, metavar="DIR", help="default: found as docs/building.md says")
    add("--python", default=sys.executable, metavar="EXE", help="the interpreter to build for")
    add("--work-dir", type=Path, metavar="DIR", help="default: ~/.cache/prodwheels")
    add(
        "--offline",
        action="store_true",
        help="refuse a build that would download; pip then reads only --find-links",
    )
    add(
        "--jobs",
        "-j",
        type=therock.positive,
        metavar="N",
        help="default: what cores and memory allow",
    )

    caching = parser.add_argument_group("compiler cache")
    either = caching.add_mutually_exclusive_group()
    either.add_argument("--use-ccache", action="store_true", help="for host and device code")
    either.add_argument("--use-sccache", action="store_true", help="for host and device code")
    caching.add_argument("--sccache-no-wrap", action="store_true", help="leave hipcc uncached")
    caching.add_argument("--cache-url", default="", metavar="URL", help="a shared Redis cache")
    caching.add_argument("--distcc", default="", metavar="HOSTS", help="send ccache's misses there")

    add = parser.add_argument_group("repeating a build").add_argument
    add("--write-lock", type=Path, metavar="FILE", help="record sources, choices and versions")
    add("--lock", type=Path, metavar="FILE", help="take them all from such a record")
    therock.add_therock_arguments(parser)


def make_request(args: argparse.Namespace, need_toolchains: bool) -> "Request":
    """With `need_toolchains`, the request is one to build from: locked sources are fetched too."""
    if args.lock:
        from prodwheels.cli.locking import locked_request

        return locked_request(args, need_toolchains, _request)
    return _request(args, need_toolchains)


def _request(args: argparse.Namespace, need_toolchains: bool) -> "Request":
    from prodwheels.environment import isolated_environment
    from prodwheels.machine import usable_cores, usable_memory_gib
    from prodwheels.plan import Request

    python, work_dir = find_python(args.python), work_dir_of(args)
    targets, warnings = _targets(args, python)
    recipes, sources = _recipes(args)
    toolchains = _toolchains(args, targets, python, work_dir, need_toolchains)
    has_flash = any("flash-attention" in recipe.features for recipe in recipes.values())
    checkouts = _checkouts(args, recipes, sources, need_toolchains)
    return Request(
        recipes=tuple(recipes.values()),
        checkouts=checkouts,
        targets=targets,
        work_dir=work_dir,
        toolchains=toolchains,
        features=_features(therock.feature_choices(args) * has_flash + args.feature),
        profile=args.profile,
        python=python,
        user_env=isolated_environment(),
        cores=usable_cores(),
        memory_gib=usable_memory_gib(),
        jobs=args.jobs or _inherited_jobs(),
        version_suffix=args.version_suffix,
        build_number=args.pytorch_build_number,
        commit_in_version=therock.commit_in_version(args),
        cache=_cache(args),
        prefix_paths={b: _asked_paths(recipes, found) for b, found in toolchains.items()},
        warnings=warnings,
        source_paths={
            name: frozenset(p for p in recipes[name].asked_source_paths() if _has(found.path, p))
            for name, found in checkouts.items()
            if found.path
        },
        offline=args.offline,
    )


def find_python(name: str) -> Path:
    if not (python := shutil.which(name)):
        raise InputError(f"there is no interpreter {name}", "Check --python.")
    return Path(python).absolute()


def work_dir_of(args: argparse.Namespace) -> Path:
    return resources.work_dir(args.work_dir)


def _recipes(args: argparse.Namespace) -> "tuple[dict[str, Recipe], dict[str, Path]]":
    """The recipes to build, and the checkouts that TheRock's flags give for some of them."""
    from prodwheels.recipe import load_recipe

    if args.source and not args.recipes and not all("=" in given for given in args.source):
        raise InputError("--source needs a recipe to build it with", "As in: torch --source DIR")
    names = args.recipes or [given.split("=")[0] for given in args.source]
    sources = therock.selected_sources(args, discover=not names)
    names = [*names, *sources] or [DEFAULT_RECIPE]
    recipes: dict[str, Recipe] = {}
    for recipe in (load_recipe(name, args.recipe_dir) for name in names):
        recipes.setdefault(recipe.name, recipe)
    return recipes, sources


def _asked_paths(recipes: "dict[str, Recipe]", toolchain: "Toolchain") -> frozenset[str]:
    asked = {when.prefix_has for recipe in recipes.values() for when in recipe.conditions()}
    return frozenset(path for path in asked if path and toolchain.has(path))


def _has(checkout: Path, glob: str) -> bool:
    """An empty folder, as git leaves for a submodule that was not fetched, does not count."""
    return any(path.is_file() or any(path.glob("*")) for path in checkout.glob(glob))


def _inherited_jobs() -> int | None:
    jobs = os.environ.get("MAX_JOBS", "")
    return int(jobs) if jobs.isdecimal() else None


def _targets(
    args: argparse.Namespace, python: Path
) -> "tuple[tuple[Target, ...], tuple[str, ...]]":
    """The targets, and a warning if they were not asked for on the command line."""
    from prodwheels.targets import parse_targets

    if given := [*(args.targets or ()), *filter(None, [args.pytorch_rocm_arch])]:
        return parse_targets(_listed_in(t[1:]) if t[:1] == "@" else t for t in given), ()
    implied, origin = therock.implied_targets(python)
    if not implied:
        raise InputError("no targets were given", "Add --targets, as in --targets gfx942,sm_90.")
    return parse_targets(implied), (f"no --targets: using {implied}, from {origin}",)


def _listed_in(name: str) -> str:
    """The targets in a file, where # starts a comment."""
    from prodwheels.files import read_text
    from prodwheels.targets import parse_targets, split_words

    path, words = Path(name).expanduser(), []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        for word in split_words(line.partition("#")[0], pasted=True):
            try:
                parse_targets(word)
            except InputError as error:
                raise InputError(f"{path}:{number}: {error.message}", error.hint) from None
            words.append(word)
    if not words:
        raise InputError(f"{path} names no target", "List some, as in gfx942 or sm_90.")
    return " ".join(words)


def _features(given: list[str]) -> "dict[str, Choice]":
    choices: dict[str, Choice] = {"on": "on", "off": "off", "auto": "auto"}
    features = {}
    for setting in given:
        name, _, choice = setting.lower().partition("=")
        if choice not in choices:
            raise InputError(
                f"--feature {setting} makes no choice", f"Write {name}=on, off or auto."
            )
        features[name.replace("_", "-")] = choices[choice]
    return features


def per_recipe(given: list[str], recipes: "dict[str, Recipe]", flag: str) -> dict[str, str]:
    """`RECIPE=VALUE` settings. A bare value is for the first recipe."""
    values = {}
    for setting in given:
        name, has_name, value = setting.partition("=")
        if not has_name or "/" in name:
            name, value = next(iter(recipes)), setting
        if name not in recipes:
            raise InputError(
                f"{flag} {setting}: {name} is not among the recipes", suggest(name, recipes)
            )
        values[name] = value
    return values


def _checkouts(
    args: argparse.Namespace, recipes: "dict[str, Recipe]", found: dict[str, Path], needed: bool
) -> "dict[str, Checkout]":
    from prodwheels.recipe.template import fill
    from prodwheels.source import read_checkout

    sources = per_recipe(args.source, recipes, "--source")
    versions = per_recipe(args.source_version, recipes, "--source-version")
    root = args.root_checkout_dir or therock.default_root()
    checkouts = {}
    for name, recipe in recipes.items():
        path = sources.get(name) or found.get(name) or fill(recipe.source.path, {})
        if not path and (needed or name not in versions) and (root / recipe.folder).is_dir():
            path = root / recipe.folder
        checkouts[name] = read_checkout(
            recipe, Path(path).expanduser() if path else None, versions.get(name)
        )
    return checkouts


def _toolchains(
    args: argparse.Namespace,
    targets: "tuple[Target, ...]",
    python: Path,
    work_dir: Path,
    needed: bool,
) -> "dict[Backend, Toolchain]":
    from prodwheels.environment import isolated_environment
    from prodwheels.errors import ProdwheelsError
    from prodwheels.toolchain import find_cuda, find_rocm

    env, backends = isolated_environment(), {target.backend for target in targets}
    rocm_env = dict(env)
    if getattr(args, "install_rocm", False):
        # ROCm's container images set these, and would hide the SDK that was just installed.
        rocm_env = {name: env[name] for name in env.keys() - {"ROCM_PATH", "ROCM_HOME"}}
    found: dict[Backend, Toolchain] = {}
    for backend, prefix in (("rocm", args.rocm_prefix), ("cuda", args.cuda_prefix)):
        try:
            if backend == "rocm" and backend in backends:
                found["rocm"] = find_rocm(prefix, python, rocm_env)
            if backend == "cuda" and backend in backends:
                found["cuda"] = find_cuda(prefix, python, env, work_dir)
        except ProdwheelsError:
            if needed or prefix:
                raise
    return found


def _cache(args: argparse.Namespace) -> "CompilerCache | None":
    from prodwheels.plan import CompilerCache
    from prodwheels.process import find_program

    if args.use_sccache:
        if args.distcc:
            raise InputError("--distcc works through ccache", "Give --use-ccache instead.")
        program = find_program("sccache", "Install sccache.")
        return CompilerCache("sccache", program, not args.sccache_no_wrap, args.cache_url)
    if not (args.use_ccache or args.cache_url or args.distcc):
        return None
    if args.distcc:
        find_program("distcc", "Install distcc.")
    program = find_program("ccache", "Install ccache.")
    return CompilerCache("ccache", program, remote=args.cache_url, distcc_hosts=args.distcc)
