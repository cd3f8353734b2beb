"""Where a command's result, progress and errors go."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from prodwheels.errors import ProdwheelsError

if TYPE_CHECKING:
    from rich.console import Console

SCHEMA = 1
_PIPED_WIDTH = 200


class Output:
    """Results go to standard output, as text or as one JSON object; the rest to standard error."""

    def __init__(self, json: bool) -> None:
        self.json = json

    def result(self, data: Mapping[str, object], render: Callable[["Console"], None]) -> None:
        """Print `data` under --json, and otherwise let `render` write for people."""
        if self.json:
            self._print_json(data)
        else:
            render(self.console())
        sys.stdout.flush()

    def status(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def warning(self, message: str) -> None:
        self.status(f"warning: {message}")

    def error(self, error: ProdwheelsError) -> int:
        from prodwheels.process.redact import redactor

        message, hint = map(redactor(os.environ), (error.message, error.hint))
        self.status(f"error: {message}")
        if hint:
            self.status(f"hint: {hint}")
        if self.json:
            self._print_json({"error": {"message": message, "hint": hint}})
        return error.exit_code

    def interrupted(self, hint: str = "Run the same command again to go on.") -> int:
        self.error(ProdwheelsError("interrupted", hint))
        return 130

    def reader_left(self) -> int:
        """After `| head`, keep the interpreter from failing on its last flush."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1

    def console(self, stderr: bool = False) -> "Console":
        from rich.console import Console

        # No markup: names from wheels and logs stay text.
        piped = not (sys.stderr if stderr else sys.stdout).isatty()
        return Console(
            stderr=stderr,
            markup=False,
            highlight=False,
            emoji=False,
            soft_wrap=True,
            width=_PIPED_WIDTH if piped else None,
        )

    def _print_json(self, data: Mapping[str, object]) -> None:
        import json

        print(json.dumps({"schema": SCHEMA, **data}, indent=2, default=str))
