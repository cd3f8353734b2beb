"""The git history that a build's copy of a checkout gets, for versions that come from git."""

from pathlib import Path

from prodwheels.owned import OwnedFolder
from prodwheels.source.git import git, head_commit


def history_state(root: Path) -> list[str]:
    """All that `link_history` passes on: the commit, the tags, and where a shallow clone ends."""
    if not (commit := head_commit(root)):
        return []
    shallow = root / git(root, "rev-parse", "--git-path", "shallow").rstrip("\n")
    tags = git(root, "for-each-ref", "refs/tags")
    return [commit, tags, shallow.read_text() if shallow.is_file() else ""]


def link_history(root: Path, copy: Path) -> None:
    """Give `copy` a repository of its own with `root`'s commit and tags, and no branch."""
    owned = OwnedFolder(copy)
    owned.remove(".git")
    if commit := head_commit(root):
        with owned.scratch() as clone:
            git(copy, "clone", "--quiet", "--bare", "--shared", root, clone)
            # Named, since safe.bareRepository may forbid git to find it.
            own = (clone, f"--git-dir={clone}")
            git(*own, "update-ref", "--no-deref", "HEAD", commit)
            git(*own, "read-tree", commit)
            if branches := git(*own, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"):
                git(*own, "branch", "--quiet", "-D", *branches.split())
            # Or a push would reach the user's repository.
            git(*own, "config", "remote.origin.pushurl", "/dev/null")
            git(*own, "config", "core.bare", "false")
            owned.move(clone, ".git")
