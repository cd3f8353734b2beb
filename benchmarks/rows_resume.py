"""The row for `build` with nothing changed, on a generated checkout of torch's size."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import PRODWHEELS, Bench, Outcome, Row

_FILES = 90_000
_FILES_A_FOLDER = 12
_REPOSITORIES = 60
_OUTSIDE_HEADERS = 5_000
_MOST_SECONDS = 3

_PYPROJECT = """
[project]
name = "large"
version = "1.0"
[tool.setuptools]
packages = []
"""
_RECIPE = """
schema = 1
name = "large"
source.path = "{recipe_dir}/../checkout"
[[build]]
prepare = [["{recipe_dir}/prepare.sh"]]
"""


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def _commit(folder: Path) -> None:
    git = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
    for words in (("init",), ("add", "."), ("commit", "-m", "Start")):
        subprocess.run(
            [*git, "-c", "gc.auto=0", *words], cwd=folder, check=True, capture_output=True
        )


def _make_project(folder: Path) -> None:
    checkout = folder / "checkout"
    nested = [checkout / f"third_party/library_{number}" for number in range(_REPOSITORIES)]
    for number in range(_FILES):
        # As in torch, a fifth of the files are the project's own.
        group = number // _FILES_A_FOLDER
        top = nested[number * _REPOSITORIES // _FILES] if group % 5 else checkout
        _write(top / f"src/part_{group // 30}/detail/group_{group}/kernel_{number}.cpp", "")
    headers = [folder / f"include/part_{n // 50}/header_{n}.h" for n in range(_OUTSIDE_HEADERS)]
    for header in headers:
        _write(header, f"// {header.name}\n")
    _write(checkout / "all.c", "".join(f'#include "{header}"\n' for header in headers))
    _write(checkout / "pyproject.toml", _PYPROJECT)
    _write(
        checkout / "setup.py",
        "from setuptools import *\nsetup(ext_modules=[Extension('liball', ['all.c'])])",
    )
    _write(checkout / ".gitignore", "*.o\n*.so\nbuild/\n")
    _write(folder / "recipe/recipe.toml", _RECIPE)
    _write(folder / "recipe/prepare.sh", "#!/bin/sh\necho 'int prepared;' >>all.c\n")
    (folder / "recipe/prepare.sh").chmod(0o755)
    for repository in (*nested, checkout):
        _commit(repository)


def rows(bench: Bench) -> Iterator[Row]:
    def nothing_changed() -> Outcome:
        folder = bench.folder("resume")
        _make_project(folder)
        arguments = ("build", folder / "recipe", "--targets=cpu", "--work-dir", folder / "work")
        arguments += ("--output-dir", folder / "out")
        subprocess.run([*PRODWHEELS, *arguments], check=True, capture_output=True)
        log = folder / "work/cpu-release/large/build.log"
        logged = log.read_bytes()
        ours = bench.ours(*arguments)
        goals = {
            f"under {_MOST_SECONDS} s": ours.wall < _MOST_SECONDS,
            "no stage runs": log.read_bytes() == logged,
        }
        return Outcome(
            ours,
            bench.peer("git", "-C", folder / "checkout", "status", "--porcelain"),
            note=f"{_FILES:,} files, {_REPOSITORIES} nested repositories, "
            f"{_OUTSIDE_HEADERS:,} outside headers",
            missed=[goal for goal, holds in goals.items() if not holds],
        )

    yield Row("build, resumed with nothing changed", "git status", nothing_changed)
