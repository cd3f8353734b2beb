"""`smoke --installed`, on environments that real pip made."""

import os
from pathlib import Path

import pytest

from prodwheels import smoke
from prodwheels.errors import InputError
from prodwheels.files import sha256_file
from support.native import compile_library, make_wheel
from support.releasing import OFFLINE, pretend_gpus, pure_wheel
from support.tools import fresh_venv, pip_install, prodwheels, prodwheels_json

CHECKS = """import app, pytest
def test_host(): pass
@pytest.mark.gpu
def test_kernel(gpu_target): assert gpu_target == "sm_90"
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A venv with `app`, which loads a CUDA runtime and has a recipe, and with `broken`."""
    folder = tmp_path_factory.mktemp("installed")
    source = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/libcudart.so.13')"
    runtime = compile_library(folder / "libcudart.so.13")
    files = {"app/__init__.py": source, "app/libcudart.so.13": runtime}
    wheels = [make_wheel(folder / "set", "app", files), pure_wheel(folder, "broken", "import lost")]
    pip_install(fresh_venv(folder / "venv"), *wheels, env=OFFLINE)
    (folder / "app").mkdir()
    (folder / "app/recipe.toml").write_text('schema=1\nname="app"\nsmoke=["{recipe_dir}/test.py"]')
    (folder / "app/test.py").write_text(CHECKS)
    return folder


def smoked(home, packages=(), wheels=(), python="venv/bin/python"):
    options = smoke.SmokeOptions(python=home / python, recipe_dirs=[home], work_dir=home / "work")
    return smoke.smoke_installed(packages, wheels, options)


def statuses(results):
    return {(c.name, c.target): c.status for i in results.installs for c in i.checks}


def contents(folder):
    paths = (Path(top, name) for top, folders, files in os.walk(folder) for name in folders + files)
    return {path: path.lstat().st_ctime_ns for path in paths}


def test_every_package_is_tested_and_the_environment_is_left_as_it_was(home):
    before = contents(home / "venv")
    flags = ("--python", home / "venv/bin/python", "--recipe-dir", home, "--work-dir", home / "w")
    data = prodwheels_json("smoke", "--installed", *flags, "--targets=sm_35", status=1)
    assert contents(home / "venv") == before
    assert [(t["install"], t["target"], t["status"]) for t in data["targets"]] == [
        ("app 1.0", "cpu", "passed"),
        ("app 1.0", "sm_35", "not tested"),
        ("broken 1.0", "cpu", "failed"),
    ]
    assert "No module named 'lost'" in data["problems"][0]


def test_with_wheels_the_results_are_for_those_bytes(home, tmp_path, monkeypatch):
    programs = pretend_gpus(tmp_path, "nvidia-smi", "9.0")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    (wheel,) = (home / "set").iterdir()
    results = smoked(home, wheels=[wheel, pure_wheel(tmp_path, "app", version="1.0+cpu")])
    assert [install.wheels for install in results.installs] == [{wheel.name: sha256_file(wheel)}]
    assert statuses(results)["app/test.py::test_kernel", "sm_90"] == "passed"
    assert smoke.judge(results).passed


def test_another_build_of_the_same_version_is_not_taken_for_the_installed_one(home, tmp_path):
    results = smoked(home, wheels=[pure_wheel(tmp_path, "app", "OTHER = 1")])
    assert statuses(results)["install/as-given/app", "cpu"] == "failed"


def test_packages_on_pythonpath_count_and_so_do_those_with_no_record(home, tmp_path, monkeypatch):
    (tmp_path / "old-1.egg-info").mkdir()
    (tmp_path / "old-1.egg-info/top_level.txt").write_text("checks\nnever_shipped\n")
    (tmp_path / "checks.py").write_text("raise ValueError('theirs, not ours')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (check,) = smoked(home, ["Old"]).installs[0].checks
    assert check.reason.startswith("import checks: ValueError: theirs")


def test_what_cannot_be_tested_is_refused(home, tmp_path):
    with pytest.raises(InputError, match="unknown package 'ap'"):
        smoked(home, ["ap"])
    with pytest.raises(InputError, match="none of these wheels is installed"):
        smoked(home, wheels=[pure_wheel(tmp_path, "app", version="2")])
    with pytest.raises(InputError, match="no package to test"):
        smoked(home, python=fresh_venv(tmp_path / "empty"))
    assert "--installer" in prodwheels("smoke", "--installed", "--installer=uv", status=2).stderr
    assert "nothing to test" in prodwheels("smoke", status=2).stderr
