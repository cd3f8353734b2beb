"""A step's own copy of the source, patched and prepared. The user's is only ever read."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from prodwheels import process
from prodwheels.errors import InputError
from prodwheels.owned import OwnedFolder
from prodwheels.pipeline.build_tree import note_restored
from prodwheels.pipeline.context import Context
from prodwheels.pipeline.delivery import output_entries
from prodwheels.pipeline.hashes import settle, state
from prodwheels.pipeline.mentions import named_paths, named_variables
from prodwheels.pipeline.stamps import Stamps, digest
from prodwheels.pipeline.workspace import build_requires, checkout_path, temporary_files
from prodwheels.plan import Step
from prodwheels.recipe.work_folder import work_entries
from prodwheels.recipe_files import RECIPE_FILE
from prodwheels.source import Listing, link_history, list_files, mirror
from prodwheels.source.git import git, is_repository
from prodwheels.source.history import history_state
from prodwheels.source.mirror import altered_files, listing_of, read_record, stat_files

_SCRATCH = "preparing"


def copy_source(context: Context, step: Step) -> str:
    """Bring the step's copy up to date. Returns a digest of it."""
    if first := context.first_python:
        same = next(one for one in first.variant.steps if one.recipe.name == step.recipe.name)
        return copy_source(first, same)
    root, folder, owned = checkout_path(step), step.folder, OwnedFolder(step.folder.root)
    for patch in step.patches:
        if not patch.is_file():
            raise InputError(
                f"there is no patch {patch}",
                "Correct `patches` in the recipe: one beside it is {recipe_dir}/NAME.",
            )
    ignore = [*(root / name for name in step.recipe.source.ignore), *_ours(context, root)]
    statuses = stat_files(root, ignore, keep=step.supplied_folders)
    preparation = _preparation(context, step, root) if step.patches or step.prepare else ""
    inputs = digest(root, _states(statuses), history_state(root), preparation)
    record = _record(step)

    def work() -> list[Path]:
        listing = listing_of(statuses)
        owned.remove(_SCRATCH)
        note_restored(step, altered_files(owned.make(folder.source), record))
        if preparation:
            # Prepared afresh, then merged: a patch applies once, and only real changes rebuild.
            scratch = _prepared(context, step, root, listing)
            mirror(scratch, list_files(scratch), folder.source, record)
            owned.remove(scratch)
        else:
            mirror(root, listing, folder.source, record)
        link_history(root, folder.source)
        return [folder.source, record]

    context.stage(folder.root, "source", f"{step.recipe.name} source", inputs, work)
    return digest(context.hashes.of(record), step.checkout.commit)


def restore_source(context: Context, step: Step) -> str | None:
    """Copy the source again if a build changed files of the copy. Returns its digest then."""
    if not altered_files(OwnedFolder(step.folder.root).make(step.folder.source), _record(step)):
        return None
    Stamps(step.folder.root).forget("source")
    return copy_source(context, step)


def source_files(step: Step) -> dict[str, str]:
    """The identity of each file that `copy_source` last put in the step's copy."""
    return read_record(_record(step))


def _record(step: Step) -> Path:
    return step.folder.root / "source-files.json"


def _ours(context: Context, tree: Path) -> list[Path]:
    """What builds write, and so is no input even where it lies in `tree`."""
    work, out = context.request.work_dir, context.options.output_dir
    return [
        *(work_entries(work) if _holds_source(work, tree) else [work]),
        *(output_entries(out) if _holds_source(out, tree) else [out]),
        *(folder for folder in context.options.other_outputs if not _holds_source(folder, tree)),
    ]


def _holds_source(folder: Path, tree: Path) -> bool:
    """Whether a folder that we write to holds `tree`, or files that its repository tracks."""
    if tree.is_relative_to(folder):
        return True
    if not (folder.is_relative_to(tree) and is_repository(tree)):
        return False
    return bool(git(tree, "--literal-pathspecs", "ls-files", "--", str(folder.relative_to(tree))))


def _states(statuses: Mapping[str, os.stat_result]) -> str:
    """A digest that differs after any later change to these files. Contents then decide."""
    settle(max((status.st_ctime_ns for status in statuses.values()), default=0))
    return digest("\0".join(f"{name}\0{state(statuses[name])}" for name in sorted(statuses)))


def _preparation(context: Context, step: Step, root: Path) -> str:
    """A digest of the patches, and of the prepare steps with all that they may read."""
    words = [word for command in step.prepare for word in command]
    if not words:
        return digest(step.patches, context.contents(step.patches))
    env, work = context.env(step), context.variant.folder
    programs = (shutil.which(command[0], path=env["PATH"]) for command in step.prepare)
    settings = named_paths(step.env.values())
    named = [*named_paths(words), *(Path(name) for name in programs if name and name[0] == "/")]
    files = [f for f in (*named, *settings) if f.is_file() and not f.is_relative_to(work)]
    recipes = {folder for path in (*named, *settings) for folder in _recipe_folder(path)}
    folders = recipes | {path for path in named if _is_read_whole(context, path.resolve())}
    listings = {
        str(folder): stat_files(folder, [root, *_ours(context, folder)])
        for folder in folders - {root}
    }
    scripts = [*files, *(root / word for word in words if os.path.isfile(root / word))]
    scripts += [folder / name for folder in recipes for name in listings.get(str(folder), ())]
    user = context.user_env(step)
    return digest(
        (step.patches, step.prepare, context.contents([*step.patches, *files])),
        {folder: _states(statuses) for folder, statuses in listings.items()},
        named_variables(user, words, (s for s in scripts if not s.is_relative_to(work))),
        (step.env, build_requires(step), context.contents([context.request.python.resolve()])),
    )


def _is_read_whole(context: Context, path: Path) -> bool:
    """Whether `path` is a folder to take files from, unlike /usr, which is a place to look in."""
    work, toolchain = context.variant.folder, context.variant.toolchain
    places = (work, *([toolchain.prefix] if toolchain else ()))
    return (
        path.is_dir()
        and len(path.parts) > 2
        and not path.is_relative_to(work)
        and not any(place.is_relative_to(path) for place in places)
    )


def _recipe_folder(path: Path) -> Iterator[Path]:
    """The folder of the recipe that `path` belongs to, if any."""
    for folder in (path, *path.parents):
        if os.path.isfile(folder / RECIPE_FILE):
            yield folder
            return
    # A recipe that is given by its path may have any name.
    if path.is_file() and any(f.name != "pyproject.toml" for f in path.parent.glob("*.toml")):
        yield path.parent


def _prepared(context: Context, step: Step, root: Path, listing: Listing) -> Path:
    scratch = OwnedFolder(step.folder.root).emptied(_SCRATCH)
    mirror(root, listing, scratch)
    commands = [("git", "apply", "--verbose", str(patch)) for patch in step.patches]
    for command in (*commands, *step.prepare):
        words = [word.replace(str(step.folder.source), str(scratch)) for word in command]
        process.run_logged(
            words,
            # Python would write __pycache__ into the recipe's folder.
            env={**context.env(step), **temporary_files(step), "PYTHONDONTWRITEBYTECODE": "1"},
            cwd=scratch,
            log=step.folder.log,
            what=f"preparing {step.recipe.name} with `{' '.join(command)}`",
        )
    return scratch
