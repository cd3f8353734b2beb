"""Progress: the events that long work reports, and how they read in a log."""

import time
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

_SECONDS_BETWEEN_LOG_LINES = 30
_SHARE_REMEMBERED = 0.03
_FEWEST_REMEMBERED = 20


class Event(NamedTuple):
    """One report of progress. `str(event)` is a line for people."""

    kind: Literal["status", "warning", "started", "advanced", "note", "finished", "skipped"]
    message: str  # From "started" to "finished" or "skipped", the stage's title; else the text.
    done: int = 0  # With "advanced": so many of `total` jobs have finished.
    total: int = 0
    seconds: float = 0  # With "finished": how long the stage took.

    def __str__(self) -> str:
        match self.kind:
            case "warning":
                return f"warning: {self.message}"
            case "started":
                return f"{self.message} ..."
            case "advanced":
                return f"{self.message}: {self.done}/{self.total}"
            case "note":
                return f"  {self.message}"
            case "finished":
                return f"{self.message}: {duration(self.seconds)}"
            case "skipped":
                return f"{self.message}: up to date"
        return self.message


Progress = Callable[[Event], object]


class ProgressReporter:
    """Turns what the stages report into events. It is also the pipeline's `Reporter`."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._title = ""

    def status(self, message: str) -> None:
        """Report a line from a stage. One that starts with "warning: " is a warning."""
        if message.startswith("warning: "):
            self.warning(message.removeprefix("warning: "))
        else:
            self._progress(Event("status", message))

    def warning(self, message: str) -> None:
        self._progress(Event("warning", message))

    def started(self, title: str) -> None:
        self._title = title
        self._progress(Event("started", title))

    def advanced(self, done: int, total: int) -> None:
        self._progress(Event("advanced", self._title, done, total))

    def noted(self, message: str) -> None:
        self._progress(Event("note", message))

    def finished(self, title: str, seconds: float, skipped: bool) -> None:
        self._progress(Event("skipped" if skipped else "finished", title, seconds=seconds))


class ProgressLog:
    """A progress callback that writes a line for each event, but a count only now and then."""

    def __init__(self, write_line: Callable[[str], object]) -> None:
        self._write_line = write_line
        self._estimate = Estimate()
        self._last_count = float("-inf")

    def __call__(self, event: Event) -> None:
        if event.kind == "started":
            self._estimate, self._last_count = Estimate(), float("-inf")
        if event.kind != "advanced":
            self._write_line(str(event))
            return
        line = self._estimate.describe(event)
        if time.monotonic() - self._last_count >= _SECONDS_BETWEEN_LOG_LINES:
            self._last_count = time.monotonic()
            self._write_line(line)


class Estimate:
    """Time left at the recent pace, as cache hits and kinds of file differ widely."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._samples: deque[tuple[float, int]] = deque()

    def seconds_left(self, done: int, total: int) -> float | None:
        now, samples = self._clock(), self._samples
        if samples and done < samples[-1][1]:  # ninja started again.
            samples.clear()
        samples.append((now, done))
        remembered = max(_FEWEST_REMEMBERED, total * _SHARE_REMEMBERED)
        while len(samples) > 2 and done - samples[1][1] >= remembered:
            samples.popleft()
        then, done_then = samples[0]
        return (total - done) * (now - then) / (done - done_then) if done > done_then else None

    def describe(self, event: Event) -> str:
        """Write an "advanced" event with the time left, once that is known."""
        left = self.seconds_left(event.done, event.total)
        return str(event) if left is None else f"{event}, about {duration(left)} left"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"
