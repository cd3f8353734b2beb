"""Running what may crash or hang in a child: with no driver, a library's constructor can."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress

# Or else a rocm_sdk in the current folder would be tested in place of this one.
_SAME_PATH = "import sys; del sys.path[0]; import json; sys.path[:] = json.loads(sys.argv.pop(1))"


def run_python(code: str, arguments: Sequence[str], timeout: float) -> tuple[str, str]:
    """`run_child` for Python code, which imports what this process would."""
    source = f"{_SAME_PATH}\n{code}"
    return run_child([sys.executable, "-c", source, json.dumps(sys.path), *arguments], timeout)


def run_child(command: Sequence[str], timeout: float) -> tuple[str, str]:
    """How the program failed, empty if it did not, and its standard output."""
    # Files, not pipes: a grandchild that held a pipe open would outlast the timeout.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            child = subprocess.Popen(
                command,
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
    return ": ".join([how, *errors.strip().splitlines()[-1:]]), output
