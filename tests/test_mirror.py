import os

import pytest

from prodwheels.source import link_history, list_files, mirror
from support.tools import need, run


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "my checkout é"
    (root / "sub").mkdir(parents=True)
    for name in ("a.c", "sub/b.c", "gone.c"):
        (root / name).write_text(name)
    return root


def update(root):
    copy = root.parent / "copy"
    mirror(root, list_files(root), copy, root.parent / "record.json")
    return copy


def git(root, *words):
    identity = ("-c", "user.name=tests", "-c", "user.email=tests@example.invalid")
    return run(need("git"), *identity, *words, cwd=root).stdout.strip()


def test_only_real_changes_touch_the_copy(tree):
    copy = update(tree)
    for name in ("a.c", "sub/b.c"):
        os.utime(copy / name, (1, 1))
    (copy / "made-by-the-build.o").touch()
    (tree / "a.c").touch()
    (tree / "sub/b.c").write_text("edited")
    os.utime(tree / "sub/b.c", (0, 0))
    (tree / "gone.c").unlink()
    update(tree)
    assert (copy / "a.c").stat().st_mtime == 1
    assert (copy / "sub/b.c").read_text() == "edited"
    assert (copy / "sub/b.c").stat().st_mtime > 1
    assert sorted(path.name for path in copy.iterdir()) == ["a.c", "made-by-the-build.o", "sub"]


def test_a_build_cannot_write_into_the_checkout_through_a_link(tree):
    (tree / "link.c").symlink_to(tree / "a.c")
    (update(tree) / "link.c").write_text("written by the build")
    assert (tree / "a.c").read_text() == "a.c"


def test_a_folder_may_become_a_file_and_back(tree):
    update(tree)
    (tree / "sub/b.c").unlink()
    (tree / "sub").rmdir()
    (tree / "sub").write_text("a file")
    (tree / "a.c").unlink()
    (tree / "a.c").mkdir()
    (tree / "a.c/inner").write_text("inner")
    copy = update(tree)
    assert (copy / "sub").read_text() == "a file"
    assert (copy / "a.c/inner").read_text() == "inner"


def test_a_git_checkout_leaves_out_what_git_ignores(tree):
    (tree / ".gitignore").write_text("*.so\n")
    (tree / "left-by-an-old-build.so").touch()
    git(tree / "sub", "init")
    git(tree, "init")
    git(tree, "add", "a.c", "gone.c", ".gitignore")
    git(tree, "commit", "-m", "Start")
    (tree / "gone.c").unlink()
    (tree / "new.c").touch()
    assert sorted(list_files(tree)) == [".gitignore", "a.c", "new.c", "sub/b.c"]
    copy = update(tree)
    link_history(tree, copy)
    assert git(copy, "rev-parse", "HEAD") == git(tree, "rev-parse", "HEAD")
    assert git(copy, "rev-parse", "--show-toplevel") == str(copy)
