"""Past nights: a folder for each, with its record and what later nights compare with."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from prodwheels.diff import Summary, load_summary
from prodwheels.errors import InputError
from prodwheels.nightly.record import Night
from prodwheels.nightly.tonight import NIGHT_NAME
from prodwheels.smoke import Results

_RECORD, _SUMMARY, _RESULTS = "night.json", "summary.json", "smoke.json"
_NIGHTS_PLOTTED = 30


@dataclass(frozen=True)
class GoodNight:
    night: Night
    summary: Summary
    results: Results


class History:
    """The nights before `tonight`. One that cannot be read is passed over, with a warning."""

    def __init__(self, folder: Path, tonight: str, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._warn = warn
        names = (record.parent.name for record in folder.glob(f"*/{_RECORD}"))
        earlier = (n for n in names if NIGHT_NAME.fullmatch(n) and _order(n) < _order(tonight))
        self._newest_first = sorted(earlier, key=_order, reverse=True)

    def recent(self) -> list[Night]:
        """Oldest first."""
        nights = map(self._read, reversed(self._newest_first[: _NIGHTS_PLOTTED - 1]))
        return [night for night in nights if night]

    def last_good(self) -> GoodNight | None:
        for name in self._newest_first:
            night, folder = self._read(name), self._folder / name
            try:
                if night and night.passed:
                    summary = load_summary(folder / _SUMMARY)
                    return GoodNight(night, summary, Results.read(folder / _RESULTS))
            except InputError as error:
                self._warn(f"night {name} is left out: {error.message}")
        return None

    def add(self, night: Night, summary: Summary | None, results: Results | None) -> None:
        folder = self._folder / night.name
        if not night.passed and _was_published(self._folder, night.name):
            return  # The index still serves the first try, so later nights compare with that.
        if night.passed and summary and results:
            summary.save(folder / _SUMMARY)
            results.write(folder / _RESULTS)
        night.write(folder / _RECORD)  # Last, since it makes the night a part of history.
        # The index has the good sets. Last night's stay too, for whoever looks into a failure.
        for name in self._newest_first[1:]:
            shutil.rmtree(self._folder / name / "wheels", ignore_errors=True)

    def _read(self, name: str) -> Night | None:
        try:
            return Night.read(self._folder / name / _RECORD)
        except InputError as error:
            self._warn(f"night {name} is left out: {error.message.splitlines()[0]}")
            return None


def unpublished_name(history: Path, date: str) -> str:
    """The date, or a numbered try of it: a second build cannot reuse published file names."""
    names = chain([date], (f"{date}.{number}" for number in count(2)))
    return next(name for name in names if not _was_published(history, name))


def _was_published(history: Path, name: str) -> bool:
    try:
        return Night.read(history / name / _RECORD).outcome in ("released", "staged")
    except InputError:
        return False


def _order(name: str) -> list[int]:
    return [int(part) for part in name.split(".")]
