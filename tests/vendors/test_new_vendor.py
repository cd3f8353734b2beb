"""A vendor that exists in one file, and nowhere else in the tool, works in every stage."""

import json
import sys

import pytest

from support.building import handing_over, write
from support.gpu_code import embedding, relabelled_bundle
from support.native import make_wheel
from support.tools import run

VENDOR = """
import shutil
from dataclasses import dataclass
from pathlib import Path

from prodwheels.gpus.target import Target
from prodwheels.toolchain import Toolchain
from prodwheels.vendors.base import Vendor

@dataclass(frozen=True)
class Chip(Target):
    base: str = ""
    backend = "acme"

    def runs(self, code):
        return code == self.base

class Acme(Vendor):
    name, publisher, label_pattern = "acme", "Acme", r"acme\\d.*"
    code_section, code_format = ".acme_code", "offload-bundle"

    def parse(self, word):
        return [Chip(word)] if word in self.target_names() else None

    def target_names(self):
        return ["npu1", "npu2"]

    def label(self, version):
        return f"acme{version}"

    def owns_code(self, code):
        return code.startswith("npu")

    def target_of(self, code):
        return Chip(code)

    def find_toolchain(self, prefix, python, env, work_dir):
        return Toolchain("acme", "PATH", Path("/usr"), "3.1", Path(shutil.which("gcc")), (), ())

VENDOR = Acme()
"""
# Stands for putting the file into the package's folder.
MAIN = """
import sys, prodwheels.vendors
prodwheels.vendors.__path__.append("more")
from prodwheels.cli import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def command(tmp_path, tmp_path_factory):
    write(tmp_path, {"more/acme.py": VENDOR})
    library = embedding(tmp_path / "libapp.so", ".acme_code", [relabelled_bundle("npu1")])
    files = {"app/__init__.py": "", "app/libapp.so": library}
    handing_over(tmp_path / "app", make_wheel(tmp_path, "app", files), 'backends = ["acme"]')

    def call(*words, status=0):
        env = {"XDG_CACHE_HOME": tmp_path_factory.getbasetemp() / "acme"}
        words = (sys.executable, "-c", MAIN, *words, "--json")
        return json.loads(run(*words, status=status, env=env, cwd=tmp_path).stdout)

    return call


def test_it_is_built_labelled_checked_and_smoke_tested(command, tmp_path):
    command("build", "./app", "--targets", "npu1", "--output-dir", "out")
    (wheel,) = (tmp_path / "out").glob("*.whl")
    assert wheel.name.startswith("app-1.0+acme3.1-")

    (row,) = command("check", "out")["coverage"]
    assert row["targets"] == {"npu1": {"status": "full", "code": ["npu1"]}}
    (finding,) = command("check", "out", "--targets", "npu1,npu2", status=1)["findings"]
    assert finding["code"] == "missing-target"
    assert "npu2" in finding["message"]

    (install,) = command("smoke", "out", "--installer", "uv")["installs"]
    assert (install["backend"], install["targets"]) == ("acme", ["npu1"])


def test_its_build_is_held_to_the_targets(command):
    failed = command("build", "./app", "--targets", "npu2", "--output-dir", "out", status=1)
    assert "does not hold code for npu2" in failed["error"]["message"]
