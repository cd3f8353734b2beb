"""Making a source tree from a pin, and telling the pin from a tree."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from prodwheels import process
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.files import read_json
from prodwheels.owned import OwnedFolder, temporary_folder
from prodwheels.process import urls
from prodwheels.recipe import Recipe
from prodwheels.recipe.template import PLACEHOLDERS, fill
from prodwheels.source.git import (
    HIPIFY_TAG,
    UPSTREAM_TAG,
    changed_files,
    commit_of,
    git,
    head_commit,
    is_repository,
)
from prodwheels.source.pins import Pin

_FETCHED = "refs/prodwheels/fetched"
_RECORD = ".git/prodwheels-pin.json"
# With a fixed author and date, the same pin gives the same commit on any machine.
_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "prodwheels", "EMAIL": "", "DATE": "2000-01-01T00:00:00Z"}.items()
}


@dataclass(frozen=True)
class FetchOptions:
    depth: int | None = None
    jobs: int = 8
    submodules: bool = True
    status: Callable[[str], None] = lambda message: None


def fetch(recipe: Recipe, pin: Pin, folder: Path, options: FetchOptions) -> Pin:
    """Make `folder` the pinned source. Returns the pin with its commit in full."""
    tree = _tree_to_work_in(folder)
    options.status(f"{recipe.name}: fetching {pin.commit} from {without_credentials(pin.repo)}")
    git(tree, "config", "remote.origin.url", without_credentials(pin.repo))
    commit = _fetch_commit(tree, pin, options.depth)
    git(tree, "checkout", "--quiet", "--force", "--detach", commit)
    git(tree, "tag", "--delete", UPSTREAM_TAG, HIPIFY_TAG, check=False)
    if options.submodules:
        depth = [f"--depth={options.depth}"] if options.depth else []
        update = ("update", "--init", "--recursive", "--force", f"--jobs={options.jobs}", *depth)
        git(tree, "submodule", "--quiet", "sync", "--recursive")
        git(tree, "submodule", "--quiet", *update)
    for name in changed_files(tree, submodules=False):
        if (tree / name / ".git").is_file():  # A submodule of the commit that was here before.
            OwnedFolder(tree).remove(name)
    pin = pin.model_copy(
        update={
            "repo": without_credentials(pin.repo),
            "commit": commit,
            "branch": pin.branch or ("" if commit.startswith(pin.commit.lower()) else pin.commit),
            "hipify": pin.hipify and bool(recipe.hipify_commands()),
        }
    )
    try:
        _change(recipe, pin, tree, options)
    except BaseException:
        # It was clean, so whatever differs now is ours. Left there, it would refuse a rerun.
        _discard_changes(tree)
        raise
    record = f'{{"schema": 1, "head": "{head_commit(tree)}", "pin": {pin.model_dump_json()}}}\n'
    OwnedFolder(tree).write_text(_RECORD, record)
    if tree != folder:
        OwnedFolder(folder.parent).move(tree.name, folder.name)
    return pin


def pin_of(folder: Path) -> Pin:
    """The pin that makes `folder` again, whether we or anyone else checked it out."""
    fix = "Commit and push them, or give them to `checkout` with --patch."
    _refuse_changes(folder, changed_files(folder), fix)
    head = head_commit(folder)
    if recorded := _recorded_pin(folder):
        return recorded
    origin = git(folder, "config", "remote.origin.url", check=False).strip() or str(folder)
    upstream = commit_of(folder, UPSTREAM_TAG)
    hipified = bool(upstream) and commit_of(folder, HIPIFY_TAG) == head != upstream
    return Pin(
        repo=without_credentials(origin),
        commit=upstream if hipified else head,
        branch=git(folder, "branch", "--show-current").strip(),
        hipify=hipified,
    )


def fetched_commit(folder: Path) -> str:
    """The commit of `folder` before our patches and hipify, or "" if it is not in git."""
    recorded = _recorded_pin(folder)
    return recorded.commit if recorded else head_commit(folder)


def _recorded_pin(folder: Path) -> Pin | None:
    record = read_json(folder / _RECORD) if (folder / _RECORD).is_file() else {}
    if record.get("schema") == 1 and record["head"] == head_commit(folder):
        return Pin.model_validate(record["pin"])
    return None


def without_credentials(url: str) -> str:
    """The address alone, fit for a message or a lock."""
    return urls.without_credentials(url)


def _tree_to_work_in(folder: Path) -> Path:
    if is_repository(folder):
        # A submodule at another commit, as an interrupted run leaves it, loses nothing.
        for repository in _repositories(folder):
            fix = "Commit or discard them, or check out into another folder."
            _refuse_changes(repository, changed_files(repository, submodules=False), fix)
        return folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and is not a git checkout", "Choose another folder.")
    # Kept after a failure, so that a rerun does not download everything again.
    partial = OwnedFolder(folder.parent).make(f".{folder.name}.partial")
    git(partial, "init", "--quiet")
    return partial


def _refuse_changes(folder: Path, changed: list[str], fix: str) -> None:
    if changed:
        raise InputError(f"{folder} has uncommitted changes: {', '.join(changed[:5])}", fix)


def _fetch_commit(tree: Path, pin: Pin, depth: int | None) -> str:
    if commit_of(tree, pin.commit) == pin.commit.lower():
        return pin.commit.lower()
    command = ("fetch", "--quiet", "--force", "--no-recurse-submodules")
    try:
        shallow = [f"--depth={depth}"] if depth else []
        git(tree, *command, *shallow, "--", pin.repo, f"{pin.commit}:{_FETCHED}")
        return commit_of(tree, _FETCHED)
    except process.ProcessError as error:
        # A server takes no abbreviated commit, and some take no commit at all.
        if re.fullmatch(r"[0-9a-fA-F]{7,64}", pin.commit):
            branches = "refs/heads/*:refs/remotes/origin/*"
            git(tree, *command, "--", pin.repo, branches, check=False)
            if commit := commit_of(tree, pin.commit):
                return commit
        raise ProdwheelsError(
            f"cannot fetch {pin.commit} from {without_credentials(pin.repo)}: {error.message}",
            "Check the repository and the ref, and that git can reach it without a prompt.",
        ) from None


def _change(recipe: Recipe, pin: Pin, tree: Path, options: FetchOptions) -> None:
    for patch in pin.patches:
        options.status(f"{recipe.name}: applying {patch.name}")
        with temporary_folder() as scratch:
            file = scratch / "change.patch"
            file.write_bytes(patch.text.encode())
            try:
                git(tree, "apply", "--ignore-whitespace", file)
            except process.ProcessError as error:
                raise ProdwheelsError(
                    f"{patch.name} does not apply to {recipe.name} {pin.commit[:12]}: "
                    f"{error.message}",
                    "Make the patch again from that commit.",
                ) from None
        _commit_all(tree, f"Apply {patch.name}")
    if pin.hipify:
        options.status(f"{recipe.name}: hipifying")
        values = dict.fromkeys(PLACEHOLDERS, "") | {"python": sys.executable, "source": str(tree)}
        for command in recipe.hipify_commands():
            env = process.own_environment(PYTHONDONTWRITEBYTECODE="1")
            process.run([fill(word, values) for word in command], env=env, cwd=tree)
        _commit_all(tree, "Hipify")
        git(tree, "update-ref", f"refs/tags/{UPSTREAM_TAG}", pin.commit)
        git(tree, "update-ref", f"refs/tags/{HIPIFY_TAG}", "HEAD")


def _repositories(tree: Path) -> list[Path]:
    """A checkout's git repositories.

    Submodules first, innermost first: a parent records its children's commits.
    """
    listed = git(tree, "submodule", "--quiet", "foreach", "--recursive", "pwd").splitlines()
    return [*map(Path, reversed(listed)), tree]


def _commit_all(tree: Path, message: str) -> None:
    for repository in _repositories(tree):
        if changed_files(repository):
            git(repository, "add", "--all")
            commit = ("commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", message)
            git(repository, *commit, check=True, **_IDENTITY)


def _discard_changes(tree: Path) -> None:
    git(tree, "reset", "--quiet", "--hard", "--recurse-submodules", check=False)
    for repository in _repositories(tree):
        git(repository, "clean", "--quiet", "--force", "-d", check=False)
