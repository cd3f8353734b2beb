"""The tool as a stranger has it: installed outside the checkout, by a user who is not root.

One case runs by default. To try every form with both installers, spread over other interpreters
that any user may run, name them: PRODWHEELS_TEST_PYTHONS="python3.11 python3.12 python3.13".
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.toolchains import rocm_toolchain
from support.tools import REPO, need, run

NOBODY = 65534
PYTHONS = os.environ.get("PRODWHEELS_TEST_PYTHONS", "").split()
EVERY_WAY = itertools.product(("pip", "uv"), ("wheel", "sdist", "git"))
CASES = [
    (installer, form, PYTHONS[(number + number // 3) % len(PYTHONS)])
    for number, (installer, form) in enumerate(EVERY_WAY if PYTHONS else ())
] or [("uv", "wheel", "/usr/bin/python3")]


@pytest.fixture
def home():
    # Not under pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="a stranger é") as folder:
        yield Path(folder)


def requirement(form, home):
    """The working tree, in a form that refers to nothing in the checkout."""
    source = home / "source"
    listed = run("git", "ls-files", "-coz", "--exclude-standard", cwd=REPO).stdout.split("\0")
    for name in filter(lambda name: (REPO / name).is_file(), listed):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPO / name, source / name)
    if form == "git":
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
            run("git", *words, cwd=source)
        return f"prodwheels @ git+{source.as_uri()}"
    run(sys.executable, "-m", "build", "--no-isolation", f"--{form}", "-o", home / "dist", source)
    shutil.rmtree(source)
    return next((home / "dist").iterdir())


def as_stranger(home, *command):
    drop = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env |= {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    result = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, **drop)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize(("installer", "form", "python"), CASES)
def test_the_installed_tool_builds_the_canary(home, installer, form, python):
    rocm_toolchain()
    wanted, uv = requirement(form, home), shutil.copy(need("uv"), home)
    if os.geteuid() == 0:
        run("chown", "-R", f"{NOBODY}:{NOBODY}", home)
    if installer == "pip":
        as_stranger(home, need(python), "-m", "venv", "tool")
        install = ["tool/bin/python", "-m", "pip", "install", "--no-compile"]
    else:
        as_stranger(home, need(python), "-m", "venv", "--without-pip", "tool")
        install = [uv, "pip", "install", "--python", "tool/bin/python"]
    as_stranger(home, *install, wanted)
    as_stranger(home, "tool/bin/prodwheels", "build", "--targets", "gfx90a", "--output-dir", "out")
    as_stranger(home, *install, "--no-index", "--find-links", "out", "prodwheels-canary")
    said = as_stranger(home, "tool/bin/python", "-m", "prodwheels_canary")
    assert f"runtime: {home}/tool/" in said
