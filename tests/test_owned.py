import subprocess
import sys

import pytest

from prodwheels.errors import InputError
from prodwheels.owned import OwnedFolder


@pytest.fixture
def theirs(tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/file").write_text("kept")
    yield tmp_path / "theirs"
    assert {p.name: p.read_text() for p in (tmp_path / "theirs").iterdir()} == {"file": "kept"}


@pytest.fixture
def ours(tmp_path, theirs):
    folder = OwnedFolder(tmp_path / "ours")
    (folder.make() / "link").symlink_to(theirs)
    return folder


@pytest.mark.parametrize("name", ["link/file", "link/new/deeper", "../theirs/file"])
def test_nothing_is_changed_outside(ours, name):
    for change in (ours.make, ours.remove, ours.emptied, ours.write):
        with pytest.raises(InputError):
            change(name)


def test_a_link_is_replaced_and_its_target_kept(ours, theirs):
    assert not list(ours.emptied("link").iterdir())
    ours.link("link/file", str(theirs / "file"))
    ours.write_text("link/file", "kept")
    assert not (ours.root / "link/file").is_symlink()


def test_the_next_run_clears_a_killed_runs_scratch_and_not_a_live_ones(tmp_path):
    code = """if True:
        import pathlib, sys
        from prodwheels.owned import OwnedFolder
        with OwnedFolder(pathlib.Path(sys.argv[1])).scratch() as scratch:
            print(scratch, flush=True)
            sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as other:
        scratch = tmp_path / other.stdout.readline().strip()
        with OwnedFolder(tmp_path).scratch():
            assert scratch.is_dir()
        other.kill()
    assert scratch.is_dir()
    with OwnedFolder(tmp_path).scratch():
        assert not scratch.exists()
    assert not list(tmp_path.iterdir())
