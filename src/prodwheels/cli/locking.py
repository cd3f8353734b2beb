"""--lock: a lock file in place of the arguments that it records."""

import argparse
from collections.abc import Callable
from dataclasses import replace

from prodwheels.cli import therock
from prodwheels.cli.output import Output
from prodwheels.cli.request import per_recipe, work_dir_of
from prodwheels.errors import InputError
from prodwheels.plan import Request
from prodwheels.plan.lock import locked_environment, read_lock, verify_lock
from prodwheels.recipe import load_recipe
from prodwheels.source import FetchOptions, fetch

# The arguments that a lock records, and their values when they are not given.
_RECORDED: dict[str, object] = {
    "targets": None,
    "pytorch_rocm_arch": None,
    "feature": [],
    "enable_pytorch_flash_attention": None,
    "profile": "release",
    "source_version": [],
    "version_suffix": None,
    "pytorch_build_number": 1,
    "release_type": None,
}


def locked_request(
    args: argparse.Namespace,
    to_build: bool,
    make: Callable[[argparse.Namespace, bool], Request],
) -> Request:
    lock = read_lock(args.lock)
    for name, default in _RECORDED.items():
        if getattr(args, name) != default:
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} cannot be given with --lock", "The lock already decides it.")
    # A recipe may be named as well, since only its path can find one that is in no folder.
    named = {load_recipe(word, args.recipe_dir).name: word for word in args.recipes}
    recipes = {name: load_recipe(named.get(name, name), args.recipe_dir) for name in lock.recipes}
    given = therock.selected_sources(args, discover=False)
    for name in sorted({*named, *given} - set(recipes)):
        raise InputError(f"{args.lock} does not have {name}", "Leave it out.")

    sources = per_recipe(args.source, recipes, "--source") | given
    root = args.root_checkout_dir or work_dir_of(args) / "sources"
    options = FetchOptions(status=Output(json=False).status)
    for name, entry in lock.recipes.items():
        folder = root / recipes[name].folder
        if to_build and entry.source and name not in sources:
            # A folder of the user's is compared with the lock, never changed.
            if not (args.root_checkout_dir and folder.exists()):
                fetch(recipes[name], entry.source, folder.resolve(), options)
            sources[name] = folder

    recorded = {
        "recipes": [named.get(name, name) for name in recipes],
        "source": [f"{name}={path}" for name, path in sources.items()],
        "source_version": [f"{name}={entry.version}" for name, entry in lock.recipes.items()],
        "targets": list(lock.targets),
        "profile": lock.profile,
        "version_suffix": lock.version_suffix,
    }
    request = make(argparse.Namespace(**vars(args) | recorded), to_build)
    return replace(
        request,
        features=lock.features,
        build_number=lock.build_number,
        commit_in_version=lock.commit_in_version,
        user_env=locked_environment(lock, request.recipes, request.user_env),
        locked_requires=lock.requires,
        warnings=tuple(verify_lock(lock, request, args.recipe_dir)),
    )
