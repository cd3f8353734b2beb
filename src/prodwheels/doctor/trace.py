"""Importing a module in a child process, with glibc's loader writing down what it does.

The loader's own record survives a crash or a hang, and sees native dlopen calls too.
"""

import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from prodwheels import process
from prodwheels.environment.survey import WITHOUT_CURRENT_FOLDER

Outcome = Literal["imported", "raised", "exited", "crashed", "hung"]

_IMPORT = """
import importlib, os, traceback
module, folder = sys.argv[1:]
del sys.argv[1:], os.environ["LD_DEBUG"], os.environ["LD_DEBUG_OUTPUT"]
def note(name, text):
    with open(os.path.join(folder, name), "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
note("pid", str(os.getpid()))
try:
    importlib.import_module(module)
except Exception as error:
    note("raised", "".join(traceback.format_exception_only(type(error), error)))
else:
    note("imported", "")
"""
_OPENED = re.compile(r"file=(.+?) \[\d+\];  dynamically loaded by (.+) \[\d+\]")
_CALLING = re.compile(r"calling (init|fini): (.+?)(?: \[\d+\])?$")
_MOST_OUTPUT = 4000


@dataclass(frozen=True)
class Trace:
    outcome: Outcome
    at_exit: bool  # The import itself had ended.
    detail: str  # The exception, the signal or the exit status.
    output: str
    opened: tuple[tuple[str, str], ...]  # Each dlopen: what was asked for, and by which file.
    initialised: tuple[str, ...]
    inside: str  # The library whose constructor or destructor never returned, if any.


def trace_import(python: str, module: str, timeout: float) -> Trace:
    with TemporaryDirectory(prefix="prodwheels-doctor-") as folder:
        env = {**os.environ, "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{folder}/loader"}
        command = [python, "-B", "-c", WITHOUT_CURRENT_FOLDER + _IMPORT, module, folder]
        result = process.run(command, env=env, timeout=timeout, check=False)
        notes = {path.name: path.read_text(errors="replace") for path in Path(folder).iterdir()}
    lines = [
        line.partition("\t")[2] for line in notes.get(f"loader.{notes.get('pid')}", "").split("\n")
    ]
    lines = [line for line in lines if line]
    calls = [match for line in lines if (match := _CALLING.match(line))]
    unfinished = _CALLING.match(lines[-1]) if lines else None
    outcome, detail = _outcome(result, notes, timeout)
    return Trace(
        outcome=outcome,
        at_exit=outcome != "raised" and "imported" in notes,
        detail=detail,
        output=(result.stdout + result.stderr)[-_MOST_OUTPUT:].strip(),
        opened=tuple((m[1], m[2]) for line in lines if (m := _OPENED.match(line))),
        initialised=tuple(call[2] for call in calls if call[1] == "init"),
        inside=_culprit(outcome, lines, unfinished),
    )


def _culprit(outcome: Outcome, lines: list[str], unfinished: "re.Match[str] | None") -> str:
    if outcome == "exited":
        # exit() goes on to run every destructor, so look at what came before those.
        before = [line for line in lines if not line.startswith("calling fini")]
        unfinished = _CALLING.match(before[-1]) if before else None
    return unfinished[2].strip() if unfinished and outcome not in ("imported", "raised") else ""


def _outcome(result: process.Result, notes: dict[str, str], timeout: float) -> tuple[Outcome, str]:
    if "raised" in notes:
        return "raised", notes["raised"].strip()
    if result.timed_out:
        return "hung", f"no answer in {timeout:g} s"
    if result.returncode < 0:
        return "crashed", signal.strsignal(-result.returncode) or f"signal {-result.returncode}"
    if result.returncode or "imported" not in notes:
        return "exited", f"exit status {result.returncode}"
    return "imported", ""
