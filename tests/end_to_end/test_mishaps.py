"""A full disk, a poor locale or too little memory ends in a clear error, or in success."""

import json
import os
import subprocess
import zlib

import pytest

from prodwheels.errors import InputError
from prodwheels.failures import explained
from support.building import write
from support.releasing import pure_wheel
from support.tools import PRODWHEELS, prodwheels, run


def in_shell(setting, redirection, *words, status=None):
    script = f'{setting}; exec "$@" {redirection}'
    env = {"PYTHONUNBUFFERED": ""}
    return run("sh", "-c", script, "sh", *PRODWHEELS, *words, env=env, status=status)


@pytest.fixture
def wheel(tmp_path):
    return pure_wheel(tmp_path, "app")


@pytest.mark.parametrize("words", [["check", "--json"], ["check"], ["inspect"], ["check", "-h"]])
def test_a_result_onto_a_full_disk(wheel, words):
    *_, error, hint = in_shell(":", ">/dev/full", *words, wheel, status=1).stderr.splitlines()
    assert error.startswith("error: ")
    assert error.endswith("No space left on device")
    assert hint.startswith("hint: Free some disk space")


def test_an_error_onto_a_full_disk_keeps_its_status():
    errors = in_shell(":", ">/dev/full", "check", "absent", "--json", status=2).stderr
    assert errors.splitlines() == ["error: absent does not exist", "hint: Check the path."]


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_progress_that_cannot_be_shown_stops_nothing(wheel, tmp_path, redirection):
    words = ("publish", wheel, "--index", tmp_path / "index", "--json")
    assert json.loads(in_shell(":", redirection, *words, status=0).stdout)["sets"]


def recipe_in(folder):
    text = 'schema = 1\nname = "app"\nsource.path = "{recipe_dir}/app"\n[[build]]\nenv.X = "é"'
    project = '[project]\nname = "app"\nversion = "1"'
    write(folder, {"recipe.toml": text, "app/pyproject.toml": project})
    return ["plan", folder, "--targets", "cpu", "--write-lock", folder / "lock"]


@pytest.mark.parametrize("setting", [{"PYTHONUTF8": "0"}, {"PYTHONIOENCODING": "ascii"}])
def test_accents_in_an_ascii_locale(tmp_path, setting):
    env = {"LC_ALL": "C", "CFLAGS": "-I/é", **setting}
    assert "X=" in prodwheels(*recipe_in(tmp_path / "é"), env=env).stdout
    assert json.loads((tmp_path / "é/lock").read_text())["env"]["CFLAGS"] == "-I/é"


def test_a_name_that_is_not_utf8(tmp_path):
    words = recipe_in(tmp_path / os.fsdecode(b"caf\xe9"))
    result = subprocess.run([*PRODWHEELS, *words], capture_output=True)
    assert (result.returncode, b"a name in UTF-8" in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("limit", ["ulimit -v 32000", "ulimit -v 400000; ulimit -s 500000"])
def test_too_little_memory_for_a_library_or_a_thread(wheel, limit):
    result = in_shell(limit, "", "check", wheel, "--json", status=1)
    assert "not enough memory" in json.loads(result.stdout)["error"]["message"]


def test_too_little_memory_is_not_taken_for_a_damaged_file():
    error = InputError("the wheel is damaged")
    error.__cause__ = zlib.error("Error -3 while decompressing data")
    assert explained(error) is error
    error.__cause__ = zlib.error("Error -4 while decompressing data")
    assert "not enough memory" in explained(error).message
