"""Records where a process was when it crashed, hung or was ended by a library.

Python's own signal handlers wait for native code to return, which here it never does. So these
are C callbacks. That is unsafe in general, but the process is lost anyway.
"""

import atexit
import ctypes
import faulthandler
import json
import os
import signal
import sys
from typing import Any

_FATAL = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
_MOST_FRAMES = 128
_GRACE_SECONDS = 5

_libc = ctypes.CDLL(None)
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int)


def mapped_code() -> list[tuple[int, int, str]]:
    """The start, end and file of each executable mapping."""
    found = []
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, permissions, *rest = os.fsdecode(line).rstrip("\n").split(maxsplit=5)
            if "x" in permissions and rest[-1].startswith("/"):
                start, end = (int(address, 16) for address in span.split("-"))
                found.append((start, end, rest[-1]))
    return found


class CrashRecorder:
    """Appends events to the job's file, one JSON object a line."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._file = os.open(job["events"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._pid = os.getpid()
        self._leaving = False
        self._frames = (ctypes.c_void_p * _MOST_FRAMES)()
        _libc.backtrace(self._frames, 1)  # Loads the unwinder, which a handler could not.
        self._on_signal = _Callback(self._signalled)
        self._on_exit = _Callback(self._exited)
        for number in (*_FATAL, signal.SIGALRM):
            _libc.signal(number, self._on_signal)
        _libc["__cxa_atexit"](self._on_exit, None, self._frames)
        atexit.register(self._uninstall)
        self.begin("start-up")

    def record(self, event: str, **details: object) -> None:
        os.write(self._file, json.dumps({"event": event, **details}).encode() + b"\n")

    def begin(self, what: str) -> None:
        """Start the clock for one step."""
        self.record("begin", what=what)
        signal.alarm(self._job["timeout"])
        # For a hang that blocks the alarm, or keeps the interpreter's lock from its handler.
        faulthandler.dump_traceback_later(self._job["timeout"] + _GRACE_SECONDS, exit=True, file=2)

    def leave(self) -> None:
        self.begin("exit")
        self._leaving = True

    def _uninstall(self) -> None:
        """Remove the handlers.

        Callbacks die with the interpreter, before libraries' destructors run.
        """
        self._leaving = True
        if self._job["watch_exit"]:
            _libc.exit(0)  # So, to learn which destructor is at fault, run them now.
        _libc["__cxa_finalize"](self._frames)
        for number in (*_FATAL, signal.SIGALRM):
            _libc.signal(number, None)

    def _signalled(self, number: int) -> None:
        _libc.signal(number, None)
        self._record_fault(number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.raise_signal(number)

    def _exited(self, _: int) -> None:
        if not self._leaving:
            self._record_fault(0)

    def _record_fault(self, number: int) -> None:
        if os.getpid() != self._pid:
            return
        count, code = _libc.backtrace(self._frames, _MOST_FRAMES), mapped_code()
        stack = [
            path
            for address in self._frames[:count]
            for start, end, path in code
            if start <= (address or 0) < end
        ]
        frame = sys._getframe(1).f_back
        while frame and frame.f_code.co_filename.startswith("<"):
            frame = frame.f_back
        line = f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
        self.record("fault", signal=number, stack=stack, line=line)
