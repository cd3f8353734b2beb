"""Running git."""

from pathlib import Path

from prodwheels import process


def git(folder: Path, *words: str | Path, check: bool = True) -> str:
    """What git prints in `folder`. It never prompts, and never refreshes an index to read it."""
    program = process.find_program("git", "Install git.")
    env = process.own_environment(GIT_TERMINAL_PROMPT="0", GIT_OPTIONAL_LOCKS="0")
    for inherited in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        env.pop(inherited, None)
    return process.run([program, *words], env=env, cwd=folder, check=check).stdout


def is_repository(folder: Path) -> bool:
    return (folder / ".git").exists()


def head_commit(folder: Path) -> str:
    """The commit checked out in `folder`, or "" if it has none."""
    if not is_repository(folder):
        return ""
    return git(folder, "rev-parse", "--quiet", "--verify", "HEAD", check=False).strip()
