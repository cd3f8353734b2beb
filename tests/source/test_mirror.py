import os
import shutil

import pytest

from prodwheels.errors import InputError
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


@pytest.fixture
def mine(tree):
    """A folder of the user's, outside the checkout."""
    (tree.parent / "mine").mkdir()
    (tree.parent / "mine/b.c").write_text("a week of work")
    return tree.parent / "mine"


def test_a_tracked_folder_may_become_a_link_to_the_outside(tree, mine):
    git(tree, "init")
    git(tree, "add", ".")
    git(tree, "commit", "-m", "Start")
    update(tree)
    shutil.rmtree(tree / "sub")
    (tree / "sub").symlink_to("../mine")
    copy = update(tree)
    assert (copy / "sub/b.c").read_text() == "a week of work"
    (copy / "sub/b.c").write_text("written by the build")
    assert (mine / "b.c").read_text() == "a week of work"


def test_no_link_in_the_copy_leads_out_of_it(tree, mine):
    (tree / "folder").symlink_to(mine)
    (tree / "file.c").symlink_to(mine / "b.c")
    (tree / "dead.c").symlink_to(mine / "not-there.c")
    (mine / "loop").symlink_to(".")
    (mine / "back.c").symlink_to(tree / "a.c")
    copy = update(tree)
    assert all(path.resolve().is_relative_to(copy) for path in copy.rglob("*"))
    assert (copy / "file.c").read_text() == (copy / "folder/loop/b.c").read_text()
    assert (copy / "folder/back.c").read_text() == "a.c"
    (mine / "b.c").write_text("edited")
    assert (update(tree) / "folder/b.c").read_text() == "edited"


@pytest.mark.parametrize("still_in_the_source", [True, False])
def test_a_link_that_the_build_made_is_not_followed(tree, mine, still_in_the_source):
    copy = update(tree)
    shutil.rmtree(copy / "sub")
    (copy / "sub").symlink_to(mine)
    (tree / "sub/b.c").unlink()
    if still_in_the_source:
        (tree / "sub/b.c").write_text("edited")
    update(tree)
    assert (mine / "b.c").read_text() == "a week of work"


def test_a_link_to_a_folder_above_the_checkout_is_refused(tree):
    (tree / "up").symlink_to("..")
    with pytest.raises(InputError, match="holds the checkout itself"):
        list_files(tree)
    assert "a.c" in list_files(tree, [tree / "up"])


def test_an_ignored_folder_is_copied_when_asked_for(tree):
    (tree / ".gitignore").write_text("sub\n")
    git(tree, "init")
    assert "sub/b.c" not in list_files(tree)
    assert "sub/b.c" in list_files(tree, keep=["sub", "absent"])


def test_a_work_folder_is_not_copied_through_a_link_to_its_parent(tree, mine):
    (mine / "work").mkdir()
    (mine / "work/a.o").touch()
    (tree / "data").symlink_to(mine)
    assert [name for name in list_files(tree, [mine / "work"]) if "data" in name] == ["data/b.c"]


def test_a_link_into_a_loop_outside_is_left_out(tree, mine):
    (mine / "loop").symlink_to("loop")
    (tree / "loop").symlink_to(mine / "loop")
    assert "loop" not in list_files(tree)


def test_a_file_that_the_build_edited_is_copied_again(tree):
    (update(tree) / "a.c").write_text("b.c")
    assert (update(tree) / "a.c").read_text() == "a.c"


def dates(copy):
    return {path.name: path.stat().st_mtime for path in copy.glob("*.c")}


@pytest.mark.parametrize("is_prepared", [False, True])
def test_a_generated_file_stays_older_than_its_edited_source(tree, is_prepared):
    """As with an sdist's x.c and x.pyx: only the dates tell the build to generate it again."""

    def copied():
        if not is_prepared:
            return update(tree)
        scratch = tree.parent / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        mirror(tree, list_files(tree), scratch)
        return update(scratch)

    source, generated = "a.c", "gone.c"
    os.utime(tree / generated, (10**9, 10**9))
    copy = copied()
    assert dates(copy)[generated] < dates(copy)[source]
    (copy / generated).write_text("generated by the build")
    copied()
    assert (copy / generated).read_text() == generated
    assert dates(copy)[generated] < dates(copy)[source]
