"""A step's own venv and its own copy of the source. The user's are only ever read."""

import json
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from prodwheels import process
from prodwheels.environment import Venv
from prodwheels.errors import InputError
from prodwheels.files import read_toml
from prodwheels.pipeline.context import Context, emptied
from prodwheels.pipeline.stamps import Stamps, contents, digest, identities
from prodwheels.plan import Step
from prodwheels.source import Listing, link_history, list_files, mirror

_DEFAULT_BUILD_REQUIRES = ["setuptools>=40.8.0"]


def _checkout_path(step: Step) -> Path:
    if step.checkout.path is None:
        raise InputError(
            f"the recipe '{step.recipe.name}' has no source",
            f"Give --source {step.recipe.name}=DIR.",
        )
    return step.checkout.path


def make_venv(context: Context, step: Step) -> str:
    """Install what the project and the recipe ask for. Returns a digest of that."""
    pyproject = _checkout_path(step) / step.checkout.project_dir / "pyproject.toml"
    declared = read_toml(pyproject).get("build-system", {}) if pyproject.is_file() else {}
    requires = ["build", *declared.get("requires", _DEFAULT_BUILD_REQUIRES), *step.requires]
    requires = without_dependencies(step, requires)
    python, venv = context.request.python, Venv(step.folder.venv)
    inputs = digest(identities([python.resolve()]), requires)

    def work() -> list[Path]:
        stamps = Stamps(step.folder.root)
        interpreter = digest(identities([python.resolve()]))
        # Reinstalling numpy's headers or cmake would make ninja compile everything again.
        if not stamps.is_current("interpreter", interpreter):
            stamps.forget("dependencies")
            venv.create(python)
            stamps.record("interpreter", interpreter, [venv.python])
        install(context, step, requires)
        return [venv.python]

    context.stage(step.folder.root, "venv", f"{step.recipe.name} venv", inputs, work)
    return inputs


def without_dependencies(step: Step, requires: Iterable[str]) -> list[str]:
    """A project that builds against torch must get this build's, never the index's."""
    ours = {canonicalize_name(name) for name in step.recipe.depends}
    return [
        text
        for text in requires
        if canonicalize_name(re.split(r"[^\w.-]", text.strip())[0]) not in ours
    ]


def install(context: Context, step: Step, arguments: Sequence[str]) -> None:
    Venv(step.folder.venv).install([*context.options.pip_arguments, *arguments], step.folder.log)


def copy_source(context: Context, step: Step) -> str:
    """Bring the step's copy up to date, patched and prepared. Returns a digest of it."""
    root, folder = _checkout_path(step), step.folder
    ours = (context.request.work_dir, context.options.output_dir)
    ignore = [root / name for name in step.recipe.source.ignore]
    ignore += [path for path in ours if not root.is_relative_to(path)]
    listing = list_files(root, ignore, keep=step.supplied_folders)
    for patch in step.patches:
        if not patch.is_file():
            raise InputError(
                f"there is no patch {patch}",
                "Correct `patches` in the recipe: one beside it is {recipe_dir}/NAME.",
            )
    scripts = [Path(word) for command in step.prepare for word in command[1:] if word[:1] == "/"]
    read = contents(file for file in (*step.patches, *scripts) if file.is_file())
    inputs = digest(root, listing, step.checkout.commit, step.prepare, step.patches, read)
    record = _record(step)

    def work() -> list[Path]:
        folder.source.mkdir(parents=True, exist_ok=True)
        if step.patches or step.prepare:
            # Prepared afresh, then merged: a patch applies once, and only real changes rebuild.
            scratch = _prepared(context, step, root, listing)
            mirror(scratch, list_files(scratch), folder.source, record)
            shutil.rmtree(scratch)
        else:
            mirror(root, listing, folder.source, record)
        link_history(root, folder.source)
        return [folder.source, record]

    context.stage(folder.root, "source", f"{step.recipe.name} source", inputs, work)
    return digest(contents([record]), step.checkout.commit)


def _record(step: Step) -> Path:
    return step.folder.root / "source-files.json"


def source_names(step: Step) -> list[str]:
    """The files that `copy_source` last put in the step's copy."""
    return sorted(json.loads(_record(step).read_text()))


def _prepared(context: Context, step: Step, root: Path, listing: Listing) -> Path:
    scratch = emptied(step.folder.root / "preparing")
    mirror(root, listing, scratch)
    commands = [("git", "apply", "--verbose", str(patch)) for patch in step.patches]
    for command in (*commands, *step.prepare):
        words = [word.replace(str(step.folder.source), str(scratch)) for word in command]
        process.run_logged(
            words,
            env=context.env(step),
            cwd=scratch,
            log=step.folder.log,
            what=f"preparing {step.recipe.name} with `{' '.join(command)}`",
        )
    return scratch
