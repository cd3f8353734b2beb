"""Running programs with an explicit environment, and leaving none of them behind."""

import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from prodwheels.errors import ProdwheelsError
from prodwheels.owned import OwnedFolder
from prodwheels.process.diagnosis import FirstError
from prodwheels.process.redact import redactor

Command = Sequence[str | Path]

_GRACE_SECONDS = 5
# Ends a process group once its standard input closes, which even SIGKILL of us causes.
_WATCHDOG = 'read -r _ || kill -TERM "-$1" 2>/dev/null'


class ProcessError(ProdwheelsError):
    """A program could not start, failed or ran out of time."""


@dataclass(frozen=True)
class Result:
    returncode: int  # Negative for a signal.
    stdout: str
    stderr: str
    timed_out: bool = False


def own_environment(**changes: str) -> dict[str, str]:
    """A copy of our environment, with the programs installed beside the tool on PATH."""
    path = os.pathsep.join((sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)))
    return {**os.environ, "PATH": path, **changes}


def find_program(name: str, fix: str) -> Path:
    found = shutil.which(name, path=own_environment()["PATH"])
    if not found:
        raise ProcessError(f"the program '{name}' is not on PATH", fix)
    return Path(found)


def run(
    command: Command,
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    timeout: float | None = None,
    check: bool = True,
) -> Result:
    """Run a program to its end and return what it printed."""
    with _started(command, env, cwd, subprocess.PIPE) as child:
        timed_out = False
        try:
            stdout, stderr = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            timed_out = True
            _signal_group(child, signal.SIGKILL)
            stdout, stderr = child.communicate()
    result = Result(child.returncode, stdout, stderr, timed_out)
    if check and timed_out:
        raise ProcessError(f"{Path(command[0]).name} did not finish within {timeout} s")
    if check and result.returncode:
        first_error = FirstError()
        for line in _redactor(command, env)(stdout + stderr).splitlines():
            first_error.feed(line)
        raise ProcessError(_failure(Path(command[0]).name, result.returncode, first_error))
    return result


def run_logged(
    command: Command,
    *,
    env: Mapping[str, str],
    log: Path,
    what: str,
    fix: str = "",
    cwd: Path | None = None,
    on_line: Callable[[str], None] = lambda line: None,
) -> None:
    """Run a long program, appending its output to `log`; a failure names the first error."""
    redact, first_error = _redactor(command, env), FirstError()
    folder = OwnedFolder(log.parent)
    folder.make()
    if log.is_symlink():
        folder.remove(log.name)
    with (
        log.open("a", encoding="utf-8", errors="backslashreplace", buffering=1) as file,
        _started(command, env, cwd, subprocess.STDOUT) as child,
        _ended_with_us(child),
    ):
        file.write(redact(f"$ {shlex.join(map(str, command))}\n"))
        for line in map(redact, child.stdout or ()):
            file.write(line)
            first_error.feed(line)
            on_line(line)
        child.wait()
    if child.returncode:
        hint = f"{fix} Full log: {log}".lstrip()
        raise ProcessError(_failure(what, child.returncode, first_error), hint)


def _redactor(command: Command, env: Mapping[str, str]) -> Callable[[str], str]:
    """A function that hides the secrets of a command's arguments and environment.

    A program may print a password from its arguments on its own, out of its URL.
    """
    arguments = {f"argument {number}": str(word) for number, word in enumerate(command)}
    return redactor(os.environ, env, arguments)


def _failure(what: str, returncode: int, first_error: FirstError) -> str:
    how = f"exit status {returncode}" if returncode > 0 else signal.strsignal(-returncode)
    return f"{what} failed ({how}):\n{first_error.excerpt()}".rstrip(":\n")


@contextmanager
def _started(
    command: Command, env: Mapping[str, str], cwd: Path | None, stderr: int
) -> Iterator["subprocess.Popen[str]"]:
    try:
        child = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        raise ProcessError(
            f"cannot run {command[0]}: {error.strerror}", "Install it, or put it on PATH."
        ) from error
    with child:
        try:
            yield child
        except BaseException:
            # SIGTERM first, so that ninja stops its compilers and keeps its records.
            _signal_group(child, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=_GRACE_SECONDS)
            _signal_group(child, signal.SIGKILL)
            raise


@contextmanager
def _ended_with_us(child: "subprocess.Popen[str]") -> Iterator[None]:
    """Make sure that a child's process group ends when we do.

    An orphaned build would go on writing into the tree that the next run resumes.
    """
    command = ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(child.pid)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as watchdog:
        yield
        watchdog.communicate(b"done\n")


def _signal_group(child: "subprocess.Popen[str]", number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(child.pid, number)
