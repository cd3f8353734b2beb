"""`build` on small real projects, for the CPU so that each run takes seconds."""

import os
import signal
import time
from pathlib import Path

import pytest

from support.building import CMAKE_PROJECT, RECIPE, Sample, write
from support.native import make_wheel
from support.tools import fresh_venv, need, pip_install, prodwheels_json, run


@pytest.fixture(scope="module")
def shared_sample(tmp_path_factory):
    return Sample(tmp_path_factory.mktemp("build") / "a folder é")


@pytest.fixture
def sample(shared_sample):
    """The project as first written, and built. The work folder is shared, as a user's is."""
    shared_sample.write().build()
    return shared_sample


def test_a_changed_input_rebuilds_only_what_depends_on_it(sample):
    write(sample.project, {"second.c": "int second(void) { return 22; }"})
    assert sample.recompiled_by() == {"second"}
    left_behind = sample.step / "src/sample/libtracer.so.1"
    left_behind.touch()
    assert sample.recompiled_by("--feature", "tracer=off") == set()
    assert not left_behind.exists()
    (wheel,) = sample.out.glob("sample-2.0+cpu-*.whl")
    library = sample.folder / "unpacked/sample/libsample.so"
    run(need("python3"), "-m", "zipfile", "--extract", wheel, sample.folder / "unpacked")
    assert b"sample_tracer_start" not in library.read_bytes()
    files = {str(p.relative_to(sample.project)) for p in sample.project.rglob("*") if p.is_file()}
    assert files == set(CMAKE_PROJECT)


def test_a_compiler_replaced_behind_a_launcher_rebuilds_everything(tmp_path):
    sample, compiler = Sample(tmp_path).write(), tmp_path / "own-cc"
    sample.env["CC"] = f"env {compiler}"
    # The build tree is emptied, but for the sources that a project keeps there.
    recipe = RECIPE.replace("source.path", "source.ignore = []\nsource.path")
    write(tmp_path / "recipe", {"recipe.toml": recipe, "project/build/own/extra.cmake": ""})
    with (sample.project / "CMakeLists.txt").open("a") as file:
        file.write("include(build/own/extra.cmake)\n")
    for flag in ("-O1", "-O2"):
        compiler.write_text(f'#!/bin/sh\nexec {need("gcc")} {flag} "$@"\n')
        compiler.chmod(0o755)
        assert sample.recompiled_by() == {"first", "second", "tracer"}


def test_a_wheel_that_is_repaired_again_to_the_same_bytes_is_not_new(sample):
    (wheel,) = sample.step.glob("repaired/*.whl")
    before = wheel.stat().st_mtime_ns
    assert "repair sample ..." in sample.build("--allow-external", "libunused.so.1").stderr
    assert wheel.stat().st_mtime_ns == before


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
    with sample.start() as tool:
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


@pytest.mark.parametrize("base_is_given", [True, False])
def test_a_dependency_finds_the_wheel_that_it_requires_in_this_build(tmp_path, base_is_given):
    given = make_wheel(tmp_path, "base", {}, metadata=["Requires-Dist: pinned==1.0+cpu"])
    for name, more in {"top": 'depends = ["base"]', "pinned": "", "base": ""}.items():
        requires = ["pinned==1.0+cpu"] * (name == "base")
        files = {
            "recipe.toml": f'schema = 1\nname = "{name}"\nsource.path = "{{recipe_dir}}/p"\n{more}',
            "p/pyproject.toml": f'[project]\nname = "{name}"\nversion = "1.0"\n'
            f"dependencies = {requires}",
        }
        write(tmp_path / "recipes" / name, files)
    result = prodwheels_json(
        *("build", "top", "pinned", *(("--with", given) if base_is_given else ("base",))),
        *("--targets", "cpu"),
        *("--recipe-dir", tmp_path / "recipes", "--work-dir", tmp_path / "work"),
        *("--output-dir", tmp_path / "out"),
    )
    assert {Path(w).name.split("-")[0] for w in result["wheels"]} == {"base", "pinned", "top"}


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
        "aside/recipe.toml": recipe("aside", ""),
        "aside/project/pyproject.toml": pyproject("aside"),
        "aside/project/aside/__init__.py": "",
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
        *("build", "aside", "top", "base", "--targets", "cpu", "--profile", "quick"),
        *("--recipe-dir", tmp_path / "recipes", "--work-dir", tmp_path / "work"),
        *("--output-dir", tmp_path / "out"),
    )
    versions = [Path(wheel).name.split("-")[:2] for wheel in result["wheels"]]
    assert versions == [[name, "1.0+cpu.quick.norelease"] for name in ("aside", "base", "top")]
    built_against = (tmp_path / "work/cpu-quick/top/venv").glob("lib/*/site-packages/*")
    assert {"aside", "base"} & {path.name for path in built_against} == {"base"}
    python = fresh_venv(tmp_path / "venv")
    pip_install(python, "--no-index", "--find-links", tmp_path / "out", "top")
    assert run(python, "-c", "import base, top; print(top.ANSWER)").stdout == "42\n"
    assert (tmp_path / "recipes/top/project/answer.h.in").read_text() == "#define ANSWER 0\n"
