"""Live progress of a build: a line that updates on a terminal, a line now and then in a log."""

import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.status import Status

_SECONDS_BETWEEN_LOG_LINES = 30
_SHARE_REMEMBERED = 0.03
_FEWEST_REMEMBERED = 20


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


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


class Progress:
    """The pipeline's Reporter, for people."""

    def __init__(self, console: "Console") -> None:
        self._console = console
        self._status: Status | None = None
        self._title = ""
        self._estimate = Estimate()
        self._last_line = float("-inf")

    def started(self, title: str) -> None:
        from rich.text import Text

        self._title, self._estimate, self._last_line = title, Estimate(), float("-inf")
        if self._console.is_terminal:
            self._status = self._console.status(Text(title))
            self._status.start()
        else:
            self._console.print(f"{title} ...")

    def advanced(self, done: int, total: int) -> None:
        from rich.text import Text

        left = self._estimate.seconds_left(done, total)
        line = f"{self._title}: {done}/{total}"
        line += "" if left is None else f", about {duration(left)} left"
        if self._status:
            self._status.update(Text(line))
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LOG_LINES:
            self._last_line = time.monotonic()
            self._console.print(line)

    def noted(self, message: str) -> None:
        self._console.print(f"  {message}", style="dim")

    def finished(self, title: str, seconds: float, skipped: bool) -> None:
        self.close()
        self._console.print(f"{title}: {'up to date' if skipped else duration(seconds)}")

    def close(self) -> None:
        if self._status:
            self._status.stop()
            self._status = None
