"""Where a command's result, progress and errors go. Secrets are hidden on the way."""

import io
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO, cast

from prodwheels import JSON_SCHEMA
from prodwheels.errors import ProdwheelsError

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels import api

_PIPED_WIDTH = 200
_RAW = ("utf-8", "surrogateescape")  # Prints a file's name as the bytes that it has.


class Output:
    """Results go to standard output, as text or as one JSON object; the rest to standard error."""

    def __init__(self, json: bool) -> None:
        self.json = json

    def prepare(self) -> None:
        """Load what printing an error takes, while there is still the memory to."""
        self._redact("")

    def result(self, result: "api.Result", render: Callable[["Console"], None]) -> int:
        """Print a result, as JSON or through `render` for people. Return the exit status."""
        if self.json:
            _print_json(result.to_json())
        else:
            render(self.console())
        return 0 if result.ok else 1

    def text(self, text: str) -> None:
        """Print part of a result for people, without the cost of importing rich."""
        self._result(f"{text}\n")

    def help(self, text: str) -> None:
        """Print our own fixed text. It holds no secret, and need not wait for the redactor."""
        _write_result(f"{text}\n")

    def status(self, message: str) -> None:
        self._aside(f"{message}\n")

    def progress(self, event: "api.Event") -> None:
        self.status(str(event))

    def error(self, error: ProdwheelsError) -> int:
        message, hint = map(self._redact, (error.message, error.hint))
        self.status(f"error: {message}")
        if hint:
            self.status(f"hint: {hint}")
        with suppress(ProdwheelsError, BrokenPipeError):  # Standard output may be what failed.
            _write_result("")
            if self.json:
                _print_json({"schema": JSON_SCHEMA, "error": {"message": message, "hint": hint}})
        return error.exit_code

    def interrupted(self, hint: str = "Run the same command again to go on.") -> int:
        self.error(ProdwheelsError("interrupted", hint))
        return 130

    def reader_left(self) -> int:
        """Keep the interpreter from failing on its last flush, as it would after `| head`."""
        _discard(sys.stdout)
        return 1

    def console(self, stderr: bool = False) -> "Console":
        from rich.console import Console

        stream, write = (sys.stderr, self._aside) if stderr else (sys.stdout, self._result)
        # No markup: names from wheels and logs stay text.
        return Console(
            file=cast(TextIO, _Diverted(stream, write)),
            markup=False,
            highlight=False,
            emoji=False,
            soft_wrap=True,
            width=None if stream.isatty() else _PIPED_WIDTH,
        )

    def _result(self, text: str) -> None:
        _write_result(self._redact_result(text))

    def _aside(self, text: str) -> None:
        _write_aside(self._redact(text))

    @cached_property
    def _redact(self) -> Callable[[str], str]:
        from prodwheels.process.redact import redactor

        return redactor(os.environ)

    @cached_property
    def _redact_result(self) -> Callable[[str], str]:
        from prodwheels.process.redact import redactor

        return redactor(os.environ, words=False)


def _print_json(data: Mapping[str, object]) -> None:
    import json

    _write_result(json.dumps(data, indent=2) + "\n")


def set_up_streams() -> None:
    """Let them take any text, and stand in for one that is closed."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper) and (stream.encoding, stream.errors) != _RAW:
            stream.reconfigure(errors="backslashreplace")


class _Diverted:
    """A stream, whose text goes to `write` instead."""

    def __init__(self, stream: TextIO, write: Callable[[str], None]) -> None:
        self._stream, self.write = stream, write

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _write_result(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        _discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise ProdwheelsError(
            f"cannot write to standard output: {error.strerror}",
            "Free some disk space or send the output elsewhere, then run the command again.",
        ) from error


def _write_aside(text: str) -> None:
    """Write progress, ignoring errors.

    Progress that cannot be shown is no reason to stop the work.
    """
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
