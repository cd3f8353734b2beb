"""Each kind of input, alone: a change to it reaches the wheel, and nothing else does."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from support.native import make_wheel
from support.resuming import EDITS, Tiny
from support.tools import need


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Built, and left so by each test."""
    tiny = Tiny(tmp_path_factory.mktemp("inputs é"))
    tiny.build_and_check()
    return tiny


def stages_run(said):
    return [line[5:-4] for line in said.splitlines() if line.endswith(" ...")]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_reaches_the_wheel_and_spares_other_objects(tiny, edit):
    before = tiny.objects()
    tiny.edit(edit)
    tiny.build_and_check()
    after = tiny.objects()
    assert {name for name in before.keys() & after.keys() if before[name] != after[name]} <= {
        "main"
    }


def test_an_outside_header_that_changes_after_a_kill_is_noticed(tiny):
    (tiny.folder / "include/late.h").write_text('#define LATE "<late 0000>"')
    (tiny.checkout / "late.c").write_text("#include <late.h>\nconst char *late = LATE;")
    tiny.build(kill_at="after")
    assert tiny.status == -9
    (tiny.folder / "include/late.h").write_text('#define LATE "<late 0001>"')
    os.utime(tiny.folder / "include/late.h", (1, 1))
    tiny.expected["late"] = "0001"
    tiny.build_and_check()


def test_what_a_build_does_not_use_redoes_nothing(tiny, tmp_path):
    given = make_wheel(tmp_path, "aside", {"aside.py": ""}, tag="py3-none-any")
    assert stages_run(tiny.build_and_check("--with", given)) == ["check"]
    for file in ("checkout/main.c", "include/outside.h", "lib/libgrafted.so"):
        (tiny.folder / file).touch()
    (tiny.folder / "earlier/unused.h").write_text("int unused;")
    tiny.git("branch", "another")
    tiny.env["SSH_TTY"] = "/dev/pts/7"
    make_wheel(tmp_path, "aside", {"aside.py": "changed = 1"}, tag="py3-none-any")
    assert stages_run(tiny.build_and_check("--with", given)) == ["tiny source", "check"]
    tiny.build_and_check()
    assert stages_run(tiny.build_and_check()) == []


def test_a_work_folder_of_the_first_release_keeps_its_objects_and_its_wheel_is_ours(tiny):
    def digest(*inputs):
        return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()

    def identities(*names):
        files = (Path(name).resolve() for name in names)
        return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]

    stages = json.loads((tiny.step / "stamps.json").read_text())["stages"]
    known = {
        "interpreter": digest(identities(sys.executable)),
        "compilers": digest(digest(None), identities(need("cc"), need("c++"))),
    }
    for name, stage in stages.items():
        stage |= {"inputs": known.get(name, digest(name)), "result": None}
    (tiny.step / "stamps.json").write_text(json.dumps({"schema": 1, "stages": stages}))
    for file in (tiny.step / "last-compile.json", *tiny.step.parent.glob("*.json")):
        file.unlink()
    (wheel,) = tiny.out.glob("tiny-*.whl")
    shutil.copyfile(wheel, tiny.out / "without-attributes").replace(wheel)
    before, venv = tiny.objects(), (tiny.step / "venv/pyvenv.cfg").stat().st_mtime_ns
    tiny.edit("need_newer_glibc")
    tiny.build_and_check()
    assert not wheel.exists()
    assert tiny.objects()["main"] == before["main"]
    assert (tiny.step / "venv/pyvenv.cfg").stat().st_mtime_ns == venv


def test_a_git_hook_does_not_lead_the_build_to_the_users_repository(tiny):
    with (tiny.folder / "recipe/prepare.sh").open("a") as script:
        script.write("git tag from-prepare 2>/dev/null; true\n")
    tiny.env["GIT_DIR"] = str(tiny.checkout / ".git")
    tiny.build_and_check()
    del tiny.env["GIT_DIR"]


def test_scratch_of_a_killed_run_is_cleared(tiny):
    left = [tiny.step / "tmp/half", tiny.step / "preparing/half"]
    left += [
        f / ".prodwheels-scratch-x/files/half" for f in (tiny.out, tiny.step, tiny.step.parent)
    ]
    tiny.edit("script")
    tiny.build(kill_at="prepare")
    for file in left:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    tiny.build_and_check()
    assert not any(file.exists() for file in left)


def test_an_object_is_not_kept_from_a_header_that_only_an_earlier_build_rewrote(tiny):
    with (tiny.checkout / "backend.py").open("a") as backend:
        backend.write(
            "if os.environ.get('REWRITE'):\n"
            "    open('own.h', 'w').write('#define OWN \"<header 9999>\"')\n"
        )
    header = tiny.expected["header"]
    tiny.env["REWRITE"], tiny.expected["header"] = "1", "9999"
    tiny.build_and_check()
    tiny.env["REWRITE"], tiny.expected["header"] = "", header
    tiny.build_and_check()
