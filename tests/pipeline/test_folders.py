"""A build changes only what is ours, in work folders and output folders."""

import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from prodwheels.pipeline.context import BuildOptions, Context
from prodwheels.pipeline.delivery import deliver
from prodwheels.plan.model import StepFolder
from support.building import write
from support.native import make_wheel
from support.resuming import Tiny
from support.tools import run


@pytest.fixture
def tiny(tmp_path):
    return Tiny(tmp_path)


@pytest.mark.parametrize("mine", ["cpu-release/notes.txt", "cpu-release/tiny/src/notes.txt"])
def test_a_folder_that_we_did_not_make_is_not_cleaned(tiny, mine):
    notes = tiny.folder / "work" / mine
    notes.parent.mkdir(parents=True)
    notes.write_text("a week of work")
    assert "not a folder that prodwheels made" in tiny.build("--clean")
    assert [path for path in tiny.folder.glob("work/**/*") if path.is_file()] == [notes]


def test_a_step_folder_that_is_a_link_is_refused(tiny):
    (tiny.folder / "mine").mkdir()
    (tiny.folder / "mine/stamps.json").write_text("{}")
    (tiny.folder / "mine/notes.txt").write_text("a week of work")
    tiny.step.parent.mkdir(parents=True)
    tiny.step.symlink_to(tiny.folder / "mine")
    before = tiny.users_files()
    assert "is a symlink" in tiny.build("--clean")
    assert tiny.users_files() == before


def test_the_checkout_may_be_the_work_folder_and_the_output_folder(tiny):
    tiny.build_and_check(work="checkout", out="checkout")
    assert " ...\n" not in tiny.build_and_check(work="checkout", out="checkout")
    copy = tiny.checkout / "cpu-release/tiny/src"
    assert (copy / "main.c").exists()
    assert not [*copy.glob("cpu-release"), *copy.glob("*.whl")]


def test_tracked_files_in_the_work_folder_and_the_output_folder_are_source(tiny):
    write(tiny.checkout, {"tools/version.txt": "1", "packaging/README": "How to release."})
    run("git", "add", "tools", "packaging", cwd=tiny.checkout)
    folders = {"work": "checkout/tools", "out": "checkout/packaging"}
    tiny.build_and_check(**folders)
    assert " ...\n" not in tiny.build_and_check(**folders)
    copy = tiny.checkout / "tools/cpu-release/tiny/src"
    assert [path.name for path in copy.glob("tools/*")] == ["version.txt"]
    assert [path.name for path in copy.glob("packaging/*")] == ["README"]


def delivering(folder, version, tag, python="3.11", work="work"):
    """Deliver a wheel as if that Python had built it. Returns its name, and what was said."""
    step = SimpleNamespace(folder=StepFolder(folder / work / python / "app"))
    (step.folder.venv / f"lib/python{python}").mkdir(parents=True, exist_ok=True)
    variant = SimpleNamespace(folder=folder / work, steps=[step])
    context = Context(None, variant, BuildOptions(folder / "out"), Mock())
    wheel = make_wheel(step.folder.root, "app", {}, version=version, tag=tag)
    deliver([(context, [wheel])])
    return wheel.name, str(context.reporter.noted.call_args_list)


CP311 = "cp311-cp311-manylinux_2_17_x86_64"


@pytest.mark.parametrize(
    ("version", "tag", "python", "fate"),
    [
        ("2.0rc1+cpu", "cp311-cp311-manylinux_2_34_x86_64", "3.11", None),
        ("2.0rc1+cpu", "py3-none-any", "3.11", None),
        ("2.0rc1+cpu", "cp312-cp312-manylinux_2_34_x86_64", "3.12", "."),
        ("2.0rc1+cu130", CP311, "3.11", "."),
        ("2.0b1+cpu", CP311, "3.11", "."),
        ("2.0+cpu", CP311, "3.11", "superseded"),
        ("1.0+cpu", CP311, "3.11", "superseded"),
        ("2.0rc1+gitffff.cpu", CP311, "3.11", "superseded"),
        ("2.0rc1+cpu.quick.norelease", CP311, "3.11", "superseded"),
        ("2.0rc1+cu130.quick.norelease", CP311, "3.11", "."),
    ],
)
def test_only_what_pip_could_pick_instead_leaves_the_output(tmp_path, version, tag, python, fate):
    old, _ = delivering(tmp_path, version, tag, python)
    new, _ = delivering(tmp_path, "2.0rc1+cpu", CP311)
    out = tmp_path / "out"
    assert set(out.rglob("*.whl")) == {out / new, *([out / fate / old] if fate else [])}


def test_a_rehearsal_gives_way_to_its_release_and_never_the_reverse(tmp_path):
    out, quick = tmp_path / "out", "1.0+cpu.quick.norelease"
    release, _ = delivering(tmp_path, "2.0+cpu", CP311, work="cpu-release")
    rehearsal, _ = delivering(tmp_path, quick, CP311, work="cpu-quick")
    assert (out / release).exists()
    shutil.copyfile(out / rehearsal, out / "without-attributes").replace(out / rehearsal)
    release, _ = delivering(tmp_path, "1.0+cpu", CP311, work="cpu-release")
    assert list(out.glob("*.whl")) == [out / release]


def test_a_wheel_that_is_not_ours_stays_and_is_named(tmp_path):
    name, _ = delivering(tmp_path, "1.0+cpu", "cp311-cp311-linux_x86_64")
    theirs = make_wheel(
        tmp_path, "app", {"a": ""}, version="1.0+cpu", tag="cp311-cp311-linux_x86_64"
    )
    shutil.copyfile(theirs, tmp_path / "out" / name)
    _, said = delivering(tmp_path, "1.0+cpu", CP311)
    assert (tmp_path / "out" / name).read_bytes() == theirs.read_bytes()
    assert name in said
