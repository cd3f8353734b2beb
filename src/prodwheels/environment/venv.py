"""Virtual environments that leave the user's own untouched."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from prodwheels import process
from prodwheels.wheelset.variant import Variant

# Each of these would make a venv read from, or pip write to, somewhere else.
_LEAKS = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX", "PIP_USER")
_ASK_FOR_TAGS = (
    "import os, sys; print('cp%d%d' % sys.version_info[:2] + sys.abiflags, os.uname()[4])"
)


def isolated_environment() -> dict[str, str]:
    """The user's environment, less whatever would lead a venv back to their packages."""
    return {name: value for name, value in os.environ.items() if name not in _LEAKS}


def interpreter_variant(python: Path) -> Variant:
    """The Python and the architecture that an interpreter's own wheels are for."""
    answer = process.run([python, "-I", "-c", _ASK_FOR_TAGS], env=isolated_environment())
    abi, machine = answer.stdout.split()[-2:]
    return Variant(pythons=frozenset([abi]), architectures=frozenset([machine]))


def pip_command(python: Path) -> list[str]:
    """Our own pip, acting on another interpreter: a venv then needs no pip of its own."""
    quiet = ("--disable-pip-version-check", "--no-input")
    return [sys.executable, "-m", "pip", "--python", str(python), *quiet]


@dataclass(frozen=True)
class Venv:
    path: Path

    @property
    def python(self) -> Path:
        return self.path / "bin/python"

    def create(self, interpreter: Path) -> None:
        """Make it anew, and empty."""
        command = [str(interpreter), "-m", "venv", "--clear", "--without-pip", str(self.path)]
        process.run(command, env=isolated_environment())

    def install(self, arguments: Sequence[str], log: Path, env: Mapping[str, str] = {}) -> None:
        process.run_logged(
            [*pip_command(self.python), "install", "--no-compile", *arguments],
            env={**isolated_environment(), **env},
            log=log,
            what="pip install",
            fix="Check that pip can reach its index, or give wheels with --find-links.",
        )
