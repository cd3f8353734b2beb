"""Running the product, real compilers and real pip from tests."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
PRODWHEELS = [sys.executable, str(REPO / "build_prod_wheels.py")]


def need(program):
    """A program's path. Without it the test is skipped, or in CI it fails."""
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    found = shutil.which(program, path=path)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found


def run(*command, status=0, env=None, cwd=None):
    """Run a program and assert its exit status; `status=None` takes any. `env` is added."""
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
    )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def prodwheels(*arguments, **options):
    return run(*PRODWHEELS, *arguments, **options)


def prodwheels_json(*arguments, **options):
    data = json.loads(prodwheels(*arguments, "--json", **options).stdout)
    assert data["schema"] == 1
    return data


def fresh_venv(folder):
    """An empty venv's interpreter. It has no pip of its own, which saves seconds."""
    venv.create(folder, symlinks=True)
    return Path(folder) / "bin" / "python"


def pip_install(python, *arguments, **options):
    pip = (sys.executable, "-m", "pip", "--python", python)
    return run(*pip, "install", "--no-compile", *arguments, **options)
