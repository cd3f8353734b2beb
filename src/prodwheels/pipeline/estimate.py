"""How long a compile will still take, from what ninja has left and what such files took.

The recent pace tells little: ninja takes files folder by folder, and one folder's files may take a
hundred times as long as the next one's.
"""

import json
import posixpath
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from prodwheels.owned import OwnedFolder
from prodwheels.pipeline.traces import NinjaJob, ninja_objects, read_ninja_log

_SECONDS_BETWEEN_ESTIMATES = 20
_FEWEST_SAMPLES = 3
# How far off a guess may be, as a factor, by what it rests on.
_SAME_FILE, _SAME_FOLDER, _SAME_LANGUAGE = 1.25, 1.6, 2.5
_WIDEST_RANGE = 7  # Just admits guesses by language alone, or the range would come and go.
# Beyond this factor, the earlier build was of another sort, such as one from a compiler cache.
_COMPARABLE = 3


class Guess(NamedTuple):
    seconds: float
    doubt: float


def seconds_left(
    objects: Sequence[NinjaJob],
    pending: Sequence[str],
    jobs_left: int,
    earlier: Mapping[str, float],
) -> tuple[float, float] | None:
    """The least and the most time left, or None while that is not known.

    `objects` are made and `pending` are yet to be. `earlier` has what each took last time.
    """
    if len(objects) < _FEWEST_SAMPLES or not pending:
        return None
    guess = _guesser(objects, earlier)
    guesses = [found for name in pending if (found := guess(name))]
    if len(guesses) < len(pending):
        return None
    elapsed = max(job.end for job in objects) - min(job.start for job in objects)
    at_once = max(1.0, sum(job.seconds for job in objects) / max(elapsed, 0.001))
    # The build may not ask for every object, and may redo some that exist.
    share = min(1.0, jobs_left / len(pending)) / at_once
    least = sum(g.seconds / g.doubt for g in guesses) * share
    most = sum(g.seconds * g.doubt for g in guesses) * share
    others = max(0, jobs_left - len(pending))
    most += others * fmean(job.seconds for job in objects) / at_once
    return (least, most) if most <= least * _WIDEST_RANGE else None


def _guesser(
    finished: Sequence[NinjaJob], earlier: Mapping[str, float]
) -> Callable[[str], Guess | None]:
    again = [job for job in finished if job.output in earlier]
    before = sum(earlier[job.output] for job in again)
    slowdown = sum(job.seconds for job in again) / before if before else 1.0
    if not 1 / _COMPARABLE < slowdown < _COMPARABLE:
        earlier = {}
    samples = defaultdict(list)
    known = {name: seconds * slowdown for name, seconds in earlier.items()}
    for name, seconds in (known | {job.output: job.seconds for job in finished}).items():
        for kind in _kinds(name):
            samples[kind].append(seconds)
    means = {kind: fmean(times) for kind, times in samples.items() if len(times) >= _FEWEST_SAMPLES}

    def guess(name: str) -> Guess | None:
        if name in known:
            return Guess(known[name], _SAME_FILE)
        kinds = zip(_kinds(name), (_SAME_FOLDER, _SAME_LANGUAGE), strict=True)
        return next((Guess(means[kind], doubt) for kind, doubt in kinds if kind in means), None)

    return guess


def _kinds(name: str) -> tuple[tuple[str, str], ...]:
    """An object's language, with and without its folder. CMake makes a.cu.o of a.cu."""
    language = posixpath.splitext(name.removesuffix(".o"))[1]
    language = language if language in (".cu", ".hip") else "host"
    return (language, posixpath.dirname(name)), (language, "")


def _objects(log: Path) -> list[NinjaJob]:
    return [job for job in read_ninja_log(log) if job.output.endswith(".o")]


class TimeLeft:
    """Follows one compile. `record` keeps the times of the project's objects between builds."""

    def __init__(self, source: Path, project_dir: str, record: Path) -> None:
        self._roots, self._record = {source, source / project_dir}, record
        self._started, self._asked = time.time_ns(), time.monotonic()
        self._objects: dict[Path, list[str]] = {}
        self._estimate: tuple[float, float] | None = None
        try:
            self._earlier = {k: float(v) for k, v in json.loads(record.read_bytes()).items()}
        except (OSError, ValueError, TypeError, AttributeError):
            self._earlier = {}

    def estimate(self, jobs_left: int) -> tuple[float, float] | None:
        if time.monotonic() - self._asked >= _SECONDS_BETWEEN_ESTIMATES:
            self._estimate = None
            with suppress(OSError):  # The build may delete its tree at any time.
                self._estimate = self._work_out(jobs_left)
            self._asked = time.monotonic()
        return self._estimate

    def save(self) -> None:
        with suppress(OSError):
            if times := {job.output: job.seconds for log in self._logs() for job in _objects(log)}:
                text = json.dumps(self._earlier | times)
                OwnedFolder(self._record.parent).write_text(self._record, text)

    def _work_out(self, jobs_left: int) -> tuple[float, float] | None:
        if not (log := max(self._logs(), key=lambda log: log.stat().st_mtime, default=None)):
            return None
        tree = log.parent
        if tree not in self._objects:
            self._objects[tree] = ninja_objects(tree / "build.ninja")
        jobs = _objects(log)
        finished = [job for job in jobs if job.modified >= self._started]
        # A build that was killed saved no times, but its log has them.
        older = (job for job in jobs if job.modified < self._started)
        earlier = self._earlier | {job.output: job.seconds for job in older}
        pending = [name for name in self._objects[tree] if not (tree / name).exists()]
        return seconds_left(finished, pending, jobs_left, earlier)

    def _logs(self) -> Iterable[Path]:
        folders = ("build", "build/*", "_skbuild/*/*", ".mesonpy-*")
        return [
            log for root in self._roots for f in folders for log in root.glob(f"{f}/.ninja_log")
        ]
