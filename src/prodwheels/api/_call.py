"""What every function of the API does alike: errors, progress, and results as JSON."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from prodwheels import JSON_SCHEMA
from prodwheels.failures import explained
from prodwheels.process import redact
from prodwheels.progress import Event, Progress, ProgressReporter


class Result(Protocol):
    """What every result has."""

    @property
    def ok(self) -> bool:
        """Whether the work found no error. If false, the command's exit status is 1."""

    def to_json(self) -> dict[str, Any]:
        """Return what the command prints with --json."""


class Succeeded:
    """The result of work that raises an error whenever it fails."""

    @property
    def ok(self) -> bool:
        return True


def as_printed(data: Mapping[str, object]) -> dict[str, Any]:
    """Return data as --json prints it: in JSON's own types, with its schema and no secrets."""
    plain = json.loads(json.dumps({"schema": JSON_SCHEMA, **data}, default=str))
    return dict(redact.redacted(plain, os.environ))


@contextmanager
def api_call(progress: Progress | None) -> Iterator[ProgressReporter]:
    """Run one call: give it a reporter, explain its errors, and hide secrets in both.

    An exception that `progress` raises stops the work, and reaches the caller as it is.
    """
    raised_by_callback: list[Exception] = []
    hide = redact.redactor(os.environ)

    def report(event: Event) -> None:
        if progress is None:
            return
        if raised_by_callback:  # The nightly took it for a failed build, and went on.
            raise raised_by_callback[0]
        try:
            progress(event._replace(message=hide(event.message)))
        except Exception as error:
            raised_by_callback.append(error)
            raise

    try:
        yield ProgressReporter(report)
    except Exception as cause:
        if raised_by_callback:
            raise raised_by_callback[0] from None
        error = explained(cause)
        error.message, error.hint = hide(error.message), hide(error.hint)
        error.args = (error.message,)
        if error is cause:
            raise
        raise error from cause
    if raised_by_callback:  # The work caught it, and reported nothing more.
        raise raised_by_callback[0]
