"""Importing a module in a child process, with glibc's loader writing down what it does.

The loader's own record survives a crash or a hang, and sees native dlopen calls too.
"""

import json
import os
import re
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from prodwheels import process
from prodwheels.environment.crashes import CRASH_RECORDER, first_suspect
from prodwheels.environment.survey import WITHOUT_CURRENT_FOLDER
from prodwheels.owned import temporary_folder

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
    note("traceback", traceback.format_exc())
    note("raised", "".join(traceback.format_exception_only(type(error), error)))
else:
    note("imported", "")
"""
_IMPORT_AND_RECORD_THE_CRASH = """
import importlib, runpy
module, recorder, events, timeout = sys.argv[1:]
del sys.argv[1:]
job = {"events": events, "timeout": int(timeout), "watch_exit": True}
names = runpy.run_path(recorder)
recorder = names["CrashRecorder"](job)
importlib.import_module(module)
"""
_OPENED = re.compile(r"file=(.+?) \[\d+\];  dynamically loaded by (.+) \[\d+\]")
_CALLING = re.compile(r"calling (init|fini): (.+?)(?: \[\d+\])?$")
_GLOBAL = re.compile(r"add (.+) \[\d+\] to global scope")
# dlsym's failures read the same as dlopen's, but no library is thrown out after them.
_REFUSED = re.compile(
    r"^(.+): error: (?:symbol|version) lookup error: (.+) \(\w+\)\n"
    r"(?=(?:.+: error: version .+\n)*file=.+destroying link map)",
    re.MULTILINE,
)
_MOST_OUTPUT = 4000
_SLOWEST_RERUN = 4  # Times the first run.
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Trace:
    outcome: Outcome
    at_exit: bool  # The import itself had ended.
    detail: str  # The exception, the signal or the exit status.
    signal: int  # That ended it, or 0.
    traceback: str  # With the exceptions that led to the last one.
    output: str
    opened: tuple[tuple[str, str], ...]  # Each dlopen: what was asked for, and by which file.
    initialised: tuple[str, ...]
    made_global: tuple[str, ...]
    refusals: tuple[str, ...]  # dlopen's errors about symbols, even those that Python code hid.
    inside: str  # The library whose constructor or destructor never returned, if any.
    seconds: float

    @property
    def failed(self) -> bool:
        return self.outcome != "imported"

    @property
    def said(self) -> str:
        """All that the process told of its failure."""
        return f"{self.traceback}\n{self.output}"


def trace_import(
    python: str, module: str, timeout: float, env: Mapping[str, str] = os.environ
) -> Trace:
    with temporary_folder() as folder:
        env = {**env, "LD_DEBUG": "files,scopes", "LD_DEBUG_OUTPUT": f"{folder}/loader"}
        command = [python, "-B", "-c", WITHOUT_CURRENT_FOLDER + _IMPORT, module, str(folder)]
        start = time.monotonic()
        result = process.run(command, env=env, timeout=timeout, check=False)
        seconds = time.monotonic() - start
        notes = {path.name: path.read_text(errors="replace") for path in folder.iterdir()}
    lines = [
        line.partition("\t")[2] for line in notes.get(f"loader.{notes.get('pid')}", "").split("\n")
    ]
    made_global = tuple(match[1] for line in lines if (match := _GLOBAL.match(line)))
    lines = [line for line in lines if line and not line.startswith(("object=", " scope", "add "))]
    calls = [match for line in lines if (match := _CALLING.match(line))]
    unfinished = _CALLING.match(lines[-1]) if lines else None
    outcome, detail = _outcome(result, notes, timeout)
    return Trace(
        outcome=outcome,
        at_exit=outcome != "raised" and "imported" in notes,
        detail=detail,
        signal=-result.returncode if outcome == "crashed" else 0,
        traceback=notes.get("traceback", ""),
        output=(result.stdout + result.stderr)[-_MOST_OUTPUT:].strip(),
        opened=tuple((m[1], m[2]) for line in lines if (m := _OPENED.match(line))),
        initialised=tuple(call[2] for call in calls if call[1] == "init"),
        made_global=made_global,
        refusals=tuple(f"{m[1]}: {m[2]}" for m in _REFUSED.finditer("\n".join(lines))),
        inside=_culprit(outcome, lines, unfinished),
        seconds=seconds,
    )


def find_crash_site(python: str, module: str, first: Trace) -> str:
    """Crash once more, and give the library that was running; empty if that cannot be told.

    A run of its own, because the recorder loads ctypes, which the trace must not show.
    """
    timeout = int(_SLOWEST_RERUN * first.seconds) + _GRACE_SECONDS
    with temporary_folder() as folder:
        events, code = folder / "events", WITHOUT_CURRENT_FOLDER + _IMPORT_AND_RECORD_THE_CRASH
        command = [python, "-B", "-c", code, module, str(CRASH_RECORDER), str(events), str(timeout)]
        process.run(command, env=os.environ, timeout=timeout, check=False)
        with suppress(OSError, ValueError, LookupError):
            return first_suspect(json.loads(events.read_text().splitlines()[-1])["stack"])
    return ""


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
