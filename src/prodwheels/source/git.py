"""Running git."""

from pathlib import Path

from prodwheels import process

# TheRock's names, so that its checkouts and ours can be told apart from upstream alike.
UPSTREAM_TAG = "THEROCK_UPSTREAM_DIFFBASE"
HIPIFY_TAG = "THEROCK_HIPIFY_DIFFBASE"


def git(folder: Path, *words: str | Path, check: bool = True, **variables: str) -> str:
    """What git prints in `folder`. It never prompts, and never refreshes an index to read it."""
    program = process.find_program("git", "Install git.")
    env = process.own_environment(GIT_TERMINAL_PROMPT="0", GIT_OPTIONAL_LOCKS="0", **variables)
    for inherited in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        env.pop(inherited, None)
    return process.run([program, *words], env=env, cwd=folder, check=check).stdout


def is_repository(folder: Path) -> bool:
    return (folder / ".git").exists()


def head_commit(folder: Path) -> str:
    """The commit checked out in `folder`, or "" if it has none."""
    return commit_of(folder, "HEAD")


def commit_of(folder: Path, name: str) -> str:
    """The commit that a branch, tag or prefix names, or "" if there is none."""
    if not is_repository(folder):
        return ""
    return git(
        folder, "rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", check=False
    ).strip()


def is_hipified(folder: Path) -> bool:
    tagged = commit_of(folder, HIPIFY_TAG)
    if not tagged or tagged == commit_of(folder, UPSTREAM_TAG):
        return False
    return git(folder, "merge-base", tagged, "HEAD", check=False).strip() == tagged


def changed_files(folder: Path, submodules: bool = True) -> list[str]:
    """What differs from the commit, less what git ignores."""
    ignore = f"--ignore-submodules={'none' if submodules else 'all'}"
    listed = git(folder, "status", "--porcelain", "-z", "--no-renames", "-uall", ignore)
    return [entry[3:] for entry in listed.split("\0") if entry]
