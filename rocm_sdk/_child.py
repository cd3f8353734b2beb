"""Running what may crash or hang in a child: with no driver, a library's constructor can."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress

# A check's name, and how it failed: empty if it passed, None if it could not be tried.
Outcome = tuple[str, str | None]

# Or else a rocm_sdk in the current folder would be tested in place of this one.
_SAME_PATH = "import sys; del sys.path[0]; import json; sys.path[:] = json.loads(sys.argv.pop(1))"
_LAUNCH = (
    "import sys; from rocm_sdk_core._cli import launch; launch('_rocm_sdk_core', sys.argv.pop(1))"
)
_BUILD_ERROR = re.compile(
    r"^CMake Error.*(\n+  .+){0,3}|^.*(: (fatal )?error: |ld: cannot).*", re.MULTILINE
)


def run_python(
    code: str, arguments: Sequence[str], timeout: float, env: Mapping[str, str] | None = None
) -> tuple[str, str]:
    """`run_child` for Python code, which imports what this process would."""
    source = f"{_SAME_PATH}\n{code}"
    return run_child([sys.executable, "-c", source, json.dumps(sys.path), *arguments], timeout, env)


def run_program(
    program: str, arguments: Sequence[str], timeout: float, env: Mapping[str, str] | None = None
) -> tuple[str, str]:
    """`run_child` for a program of core, as its console script starts it."""
    return run_python(_LAUNCH, [program, *arguments], timeout, env)


def run_child(
    command: Sequence[str], timeout: float, env: Mapping[str, str] | None = None
) -> tuple[str, str]:
    """How the program failed, empty if it did not, and its standard output."""
    # Files, not pipes: a grandchild that held a pipe open would outlast the timeout.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            child = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            return f"cannot run {command[0]}: {error.strerror}", ""
        try:
            status = child.wait(timeout)
        except subprocess.TimeoutExpired:
            return f"it did not finish within {timeout:g} s", ""
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):  # A stuck driver call outlives SIGKILL.
                    child.wait(1)
        stdout.seek(0)
        stderr.seek(0)
        output, errors = (file.read().decode(errors="replace") for file in (stdout, stderr))
    if not status:
        return "", output
    how = f"exit status {status}" if status > 0 else str(signal.strsignal(-status))
    return ": ".join(filter(None, (how, _cause(errors)))), output


def _cause(errors: str) -> str:
    """A compiler's or CMake's first error, or else the last line."""
    if found := _BUILD_ERROR.search(errors):
        return " ".join(found[0].split())
    return errors.strip().rpartition("\n")[2]
