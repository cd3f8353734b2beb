import json
import os
from pathlib import Path

import pytest

from prodwheels import cli
from support.gpu_code import hip_library, relabelled_bundle
from support.native import make_wheel
from support.planning import isolate, write_files
from support.releasing import pure_wheel

RECIPE = """schema = 1
name = "app"
backends = ["cpu"]
source.path = "{recipe_dir}/project"
[[features.tracer.evidence]]
library = "libapp.so"
text = ["app_tracer_start"]
[parts.sparse]
provides = "sparse products"
files = ["libsparse.so*"]
"""
# A build backend that needs no compiler.
PROJECT = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
    'backend-path = ["."]\n[project]\nname = "app"\nversion = "1.0"\n',
    "backend.py": "import shutil, warnings\n"
    "def get_requires_for_build_wheel(config_settings=None):\n"
    "    warnings.warn('an old setting'); return []\n"
    "def build_wheel(folder, config_settings=None, metadata_directory=None):\n"
    "    return shutil.copy('ready.zip', folder + '/app-1.0-py3-none-any.whl').split('/')[-1]\n",
}


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)


@pytest.fixture
def command(capsys, monkeypatch):
    """Run the command line with --json in this process, and return what it prints."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*words, status=0):
        capsys.readouterr()
        assert cli.main([*map(os.fspath, words), "--json"]) == status, capsys.readouterr()
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def recipes(tmp_path):
    """A folder with the recipe `app`."""
    folder = write_files(tmp_path / "recipes/app", {"recipe.toml": RECIPE})
    write_files(folder / "project", PROJECT)
    pure_wheel(folder, "app").rename(folder / "project/ready.zip")
    return Path("recipes")


@pytest.fixture(scope="session")
def gpu_wheel(tmp_path_factory):
    """For gfx942 and gfx1100, with the feature `tracer`. Its part `sparse` is for gfx942 only."""
    folder = tmp_path_factory.mktemp("gpu")
    sparse = hip_library(folder / "libsparse.so", relabelled_bundle("gfx942"))
    app = hip_library(
        folder / "libapp.so",
        relabelled_bundle("gfx942", "gfx1100"),
        source="void app_tracer_start(void) {}",
        needs=[sparse],
        flags=["-Wl,-rpath,$ORIGIN"],
    )
    load = "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/libapp.so'); '\\d'"
    files = {"app/__init__.py": load, "app/libapp.so": app, "app/libsparse.so": sparse}
    return make_wheel(folder / "wheels", "app", files)
