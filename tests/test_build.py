"""`build` on small real projects, for the CPU so that each run takes seconds."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.tools import PRODWHEELS, fresh_venv, need, pip_install, prodwheels_json, run

RECIPE = """
schema = 1
name = "sample"
source.path = "{recipe_dir}/project"

[[features.tracer.support]]
reason = "it is built from tracer.c"
on.cmake.WITH_TRACER = true
off.cmake.WITH_TRACER = false

[[features.tracer.evidence]]
library = "libsample.so"
text = ["sample_tracer_start"]
"""
CMAKE_PROJECT = {
    "pyproject.toml": """
        [build-system]
        requires = ["scikit-build-core"]
        build-backend = "scikit_build_core.build"
        [project]
        name = "sample"
        version = "2.0"
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(sample C)
        add_library(sample SHARED first.c second.c)
        if(WITH_TRACER AND EXISTS ${CMAKE_SOURCE_DIR}/tracer.c)
          target_sources(sample PRIVATE tracer.c)
        endif()
        install(TARGETS sample DESTINATION sample)
    """,
    "first.c": "int first(void) { return 1; }",
    "second.c": "int second(void) { return 2; }",
    "tracer.c": "void sample_tracer_start(void) {}",
    "sample/__init__.py": "",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")


class Sample:
    def __init__(self, folder):
        self.folder, self.project = folder, folder / "recipe/project"
        self.out, self.step = folder / "out", folder / "work/cpu-release/sample"
        self.command = [*PRODWHEELS, "build", folder / "recipe", "--targets", "cpu", "-j1"]
        self.command += ["--output-dir", self.out, "--work-dir", folder / "work"]
        self.env = {"PATH": f"{Path(need('ninja')).parent}:{os.environ['PATH']}"}

    def build(self, *flags, status=0):
        return run(*self.command, *flags, env=self.env, status=status)

    def objects(self):
        found = self.step.glob("src/build/CMakeFiles/sample.dir/*.o")
        return {path.name.removesuffix(".c.o"): path.stat().st_mtime_ns for path in found}

    def recompiled_by(self, *flags):
        before = self.objects()
        self.build(*flags)
        return {name for name, time in self.objects().items() if before.get(name) != time}


@pytest.fixture(scope="module")
def shared_sample(tmp_path_factory):
    return Sample(tmp_path_factory.mktemp("build") / "a folder é")


@pytest.fixture
def sample(shared_sample):
    """The project as first written, and built. The work folder is shared, as a user's is."""
    write(shared_sample.folder, {"recipe/recipe.toml": RECIPE})
    write(shared_sample.project, CMAKE_PROJECT)
    shared_sample.build()
    return shared_sample


def test_a_changed_input_rebuilds_only_what_depends_on_it(sample):
    write(sample.project, {"second.c": "int second(void) { return 22; }"})
    assert sample.recompiled_by() == {"second"}
    assert sample.recompiled_by("--feature", "tracer=off") == set()
    (wheel,) = sample.out.glob("sample-2.0+cpu-*.whl")
    library = sample.folder / "unpacked/sample/libsample.so"
    run(need("python3"), "-m", "zipfile", "--extract", wheel, sample.folder / "unpacked")
    assert b"sample_tracer_start" not in library.read_bytes()
    files = {str(p.relative_to(sample.project)) for p in sample.project.rglob("*") if p.is_file()}
    assert files == set(CMAKE_PROJECT)


def test_a_compile_error_is_shown_and_delivers_nothing(sample):
    before = {path: path.read_bytes() for path in sample.out.iterdir()}
    write(sample.project, {"first.c": "int first(void) { return not_declared; }"})
    said = sample.build(status=1).stderr
    assert "first.c:1:26: error:" in said
    assert "Traceback" not in said
    assert "not_declared" in (sample.step / "build.log").read_text()
    assert {path: path.read_bytes() for path in sample.out.iterdir()} == before


def test_a_feature_that_upstream_silently_drops_fails_the_build(sample):
    (sample.project / "tracer.c").unlink()
    write(sample.project, {"CMakeLists.txt": CMAKE_PROJECT["CMakeLists.txt"] + "# Moved on."})
    assert "does not hold the feature tracer" in sample.build(status=1).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_an_interrupted_build_resumes(sample, tmp_path, how):
    # Compiling second.c waits on a pipe, so that the signal lands between the two objects.
    pipe = tmp_path / "pipe.h"
    os.mkfifo(pipe)
    before = sample.objects()
    write(sample.project, {"first.c": "int first;", "second.c": f'#include "{pipe}"'})
    env = {**os.environ, **sample.env}
    with subprocess.Popen(sample.command, env=env, stderr=subprocess.PIPE, text=True) as tool:
        while (writer := open_if_read(pipe)) is None:
            assert tool.poll() is None, tool.stderr.read()
            time.sleep(0.05)
        tool.send_signal(how)
        assert "Traceback" not in tool.stderr.read()
    pipe.unlink()
    pipe.write_text("int second;\n")
    assert sample.objects()["first"] != before["first"]
    assert sample.recompiled_by() == {"second"}
    os.close(writer)


def open_if_read(pipe):
    try:
        return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return None


def test_setuptools_projects_are_patched_prepared_and_pinned_to_each_other(tmp_path):
    def recipe(name, more):
        return f'schema = 1\nname = "{name}"\nsource.path = "{{recipe_dir}}/project"\n{more}'

    def pyproject(name):
        return (
            f'[project]\nname = "{name}"\nversion = "1.0"\n[tool.setuptools]\npackages = ["{name}"]'
        )

    extension = """
        #include <Python.h>
        #include "answer.h"
        static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, -1};
        PyMODINIT_FUNC PyInit__native(void) {
          PyObject *module = PyModule_Create(&definition);
          PyModule_AddIntConstant(module, "ANSWER", ANSWER + FROM_BASE);
          return module;
        }
    """
    files = {
        "base/recipe.toml": recipe("base", ""),
        "base/project/pyproject.toml": pyproject("base"),
        "base/project/base/__init__.py": "NUMBER = 2",
        "top/recipe.toml": recipe(
            "top",
            """depends = ["base"]
            [[build]]
            patches = ["{recipe_dir}/forty.patch"]
            prepare = [["cp", "answer.h.in", "answer.h"]]""",
        ),
        "top/forty.patch": "--- a/answer.h.in\n+++ b/answer.h.in\n@@ -1 +1 @@\n"
        "-#define ANSWER 0\n+#define ANSWER 40",
        "top/project/answer.h.in": "#define ANSWER 0",
        "top/project/native.c": extension,
        "top/project/pyproject.toml": pyproject("top"),
        "top/project/setup.py": "import base, setuptools as s\ns.setup(ext_modules=[s.Extension("
        "'top._native', ['native.c'], define_macros=[('FROM_BASE', str(base.NUMBER))])])",
        "top/project/top/__init__.py": "from top._native import ANSWER",
    }
    write(tmp_path / "recipes", files)
    result = prodwheels_json(
        *("build", "top", "base", "--targets", "cpu", "--profile", "quick"),
        *("--recipe-dir", tmp_path / "recipes", "--work-dir", tmp_path / "work"),
        *("--output-dir", tmp_path / "out"),
    )
    versions = [Path(wheel).name.split("-")[:2] for wheel in result["wheels"]]
    assert versions == [["base", "1.0+cpu.quick.norelease"], ["top", "1.0+cpu.quick.norelease"]]
    python = fresh_venv(tmp_path / "venv")
    pip_install(python, "--no-index", "--find-links", tmp_path / "out", "top")
    assert run(python, "-c", "import base, top; print(top.ANSWER)").stdout == "42\n"
    assert (tmp_path / "recipes/top/project/answer.h.in").read_text() == "#define ANSWER 0\n"
