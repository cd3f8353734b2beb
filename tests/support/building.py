"""A small real CMake project and its recipe, for the CPU so that each build takes seconds."""

import os
import subprocess
from pathlib import Path

from support.tools import PRODWHEELS, need, run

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


def handing_over(folder, wheel, keys=""):
    """Write the recipe `app`, whose build backend hands over a wheel that is already made."""
    write(
        folder,
        {
            "recipe.toml": 'schema = 1\nname = "app"\nsource.path = "{recipe_dir}/project"\n'
            + keys,
            "project/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
            'backend-path = ["."]\n[project]\nname = "app"\nversion = "1.0"',
            "project/backend.py": "import shutil\n"
            "def build_wheel(folder, config_settings=None, metadata_directory=None):\n"
            f"    shutil.copy('ready.zip', folder + '/{wheel.name}')\n"
            f"    return '{wheel.name}'",
        },
    )
    (folder / "project/ready.zip").write_bytes(wheel.read_bytes())


class Sample:
    def __init__(self, folder):
        self.folder, self.project = folder, folder / "recipe/project"
        self.out, self.step = folder / "out", folder / "work/cpu-release/sample"
        self.command = [*PRODWHEELS, "build", folder / "recipe", "--targets", "cpu", "-j1"]
        self.command += ["--output-dir", self.out, "--work-dir", folder / "work"]
        self.env = {"PATH": f"{Path(need('ninja')).parent}:{os.environ['PATH']}"}

    def write(self):
        write(self.folder, {"recipe/recipe.toml": RECIPE})
        write(self.project, CMAKE_PROJECT)
        return self

    def start(self, *flags):
        env = {**os.environ, **self.env}
        # A shell's background job, such as these tests may be, passes on an ignored SIGINT.
        command = ["env", "--default-signal=INT", *self.command, *flags]
        return subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)

    def build(self, *flags, status=0, env=None):
        return run(*self.command, *flags, env=self.env | (env or {}), status=status)

    def objects(self):
        found = self.step.glob("src/build/CMakeFiles/sample.dir/*.o")
        return {path.name.removesuffix(".c.o"): path.stat().st_mtime_ns for path in found}

    def recompiled_by(self, *flags):
        before = self.objects()
        self.build(*flags)
        return {name for name, time in self.objects().items() if before.get(name) != time}
