"""Past nights: a folder for each, with its record and what later nights compare with."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from prodwheels.diff import Summary, load_summary
from prodwheels.errors import InputError
from prodwheels.nightly.context import NIGHT_NAME
from prodwheels.nightly.record import Night, Publication
from prodwheels.owned import OwnedFolder
from prodwheels.smoke import Results

_RECORD, _SUMMARY, _RESULTS = "night.json", "summary.json", "smoke.json"
_PUBLICATION = "publishing.json"  # There from just before the index changes until the night ends.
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
        self._owned = OwnedFolder(folder)
        self._tonight = tonight
        self._warn = warn

    def _with(self, file: str) -> list[str]:
        """The earlier nights that have this file, newest first."""
        names = (path.parent.name for path in self._folder.glob(f"*/{file}"))
        nights = (name for name in names if NIGHT_NAME.fullmatch(name))
        earlier = (name for name in nights if _order(name) < _order(self._tonight))
        return sorted(earlier, key=_order, reverse=True)

    def unfinished(self) -> list[str]:
        """The earlier nights that began to publish and did not end, oldest first."""
        return self._with(_PUBLICATION)[::-1]

    def recent(self) -> list[Night]:
        """The latest nights' records, oldest first."""
        nights = map(self._read, reversed(self._with(_RECORD)[: _NIGHTS_PLOTTED - 1]))
        return [night for night in nights if night]

    def last_good(self) -> GoodNight | None:
        for name in self._with(_RECORD):
            night, folder = self._read(name), self._folder / name
            try:
                if night and night.passed:
                    summary = load_summary(folder / _SUMMARY)
                    return GoodNight(night, summary, Results.read(folder / _RESULTS))
            except InputError as error:
                self._warn(f"night {name} is left out: {error.message}")
        return None

    def add_baseline(self, summary: Summary, results: Results) -> None:
        """What later nights compare with, if this one ends well."""
        summary.save(self._owned.path(f"{self._tonight}/{_SUMMARY}"))
        results.write(self._owned.path(f"{self._tonight}/{_RESULTS}"))

    def begin_publishing(self, publication: Publication) -> None:
        publication.write(self._owned.path(f"{self._tonight}/{_PUBLICATION}"))

    def finish(self, night: Night) -> None:
        """Make the night a part of history."""
        if night.passed or not was_published(self._folder, night.name):
            # Else the index still serves the first try, so later nights compare with that.
            night.write(self._owned.path(f"{night.name}/{_RECORD}"))
        # The index has the good sets. Last night's stay too, for whoever looks into a failure.
        for name in self._with(_RECORD)[1:]:
            if not (self._folder / name).is_symlink():
                self._owned.remove(f"{name}/wheels")
        if night.passed:
            self._owned.remove(f"{night.name}/{_PUBLICATION}")

    def _read(self, name: str) -> Night | None:
        try:
            return Night.read(self._folder / name / _RECORD)
        except InputError as error:
            self._warn(f"night {name} is left out: {error.message.splitlines()[0]}")
            return None


def unpublished_name(history: Path, date: str) -> str:
    """The date, or a numbered try of it: a second build cannot reuse published file names.

    A night that was killed while it published keeps its name, so that the next run finishes it.
    """
    names = chain([date], (f"{date}.{number}" for number in count(2)))
    return next(n for n in names if unfinished(history, n) or not was_published(history, n))


def was_published(history: Path, name: str) -> set[str]:
    """The wheels that the night published, if it did."""
    try:
        night = Night.read(history / name / _RECORD)
    except InputError:
        return set()
    return set(night.wheels) if night.outcome in ("released", "staged") else set()


def unfinished(history: Path, name: str) -> Publication | None:
    try:
        return Publication.read(history / name / _PUBLICATION)
    except InputError:
        return None


def _order(name: str) -> list[int]:
    return [int(part) for part in name.split(".")]
