"""An index. Its records say what it holds; the pages and links are made from them.

files/                    wheels and their metadata, written before any page names them
generations/N/            one state, and all of its pages
prodwheels-journal.json   the last change, and a second copy of its state
current                   link to the generation that is served
simple, staging, whl      links into `current`, as is the landing page index.html

A bucket or an export has no links: the pages lie in those places, and current.txt names the
generation.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from prodwheels.errors import InputError, ProdwheelsError, refuse_unknown
from prodwheels.files import sha256_file
from prodwheels.index.change import Change
from prodwheels.index.export import EXPORT_MARK, export, without_links
from prodwheels.index.pages import FILES
from prodwheels.index.records import Records, read_records
from prodwheels.index.salvage import salvage
from prodwheels.index.state import State, WheelSet, content_name
from prodwheels.index.storage import Store, open_store
from prodwheels.index.wheel_files import Source, describe
from prodwheels.process.urls import logins
from prodwheels.wheelset.thinned import rivals

_SET_NAME = re.compile(r"[A-Za-z0-9][\w.+-]*", re.ASCII)
# Holds the hash of the state that a rollback leads to, until its caller has been told.
_ROLLBACK = "prodwheels-rollback"


def public_url(url: str) -> str:
    """An index's address as its pages show it. Empty text stands for none."""
    if url and (not re.fullmatch(r"(https?|file)://[^\s?#]+", url) or any(logins(url))):
        raise InputError(
            "the index's public address must be an http, https or file URL with no login or query",
            "Write it as https://wheels.example.com/. It is shown on the landing page.",
        )
    return url.rstrip("/")


class Index:
    """The index in a folder, or at s3://BUCKET/PREFIX. `status` hears of waits and uploads."""

    def __init__(
        self, path: str | Path, status: Callable[[str], None] = lambda message: None
    ) -> None:
        self.path = Path(path)
        self.store, self._status = open_store(path, status), status

    def state(self) -> State:
        """What the index holds, by its records."""
        return self._existing().state()

    def url(self, state: State) -> str:
        """Where users reach the index: the address that we were told, or else its own."""
        return state.url or self.store.url()

    def set_url(self, url: str) -> None:
        self._existing()
        with self._changing() as change:
            change.commit(change.old.but(url=public_url(url)), {})

    def address_warning(self, state: State) -> str:
        """Why the commands for `url` will not work, if that is known."""
        if state.url or self.store.serves_folders():
            return ""
        return (
            f"installers cannot read the index at {self.store.url()}, as this server gives no page "
            "for an address that ends in a slash. Put a web server or CDN before it that adds "
            "index.html, and give its address as --url, or as `url` under [publish]"
        )

    def finish_interrupted(self) -> None:
        """Carry through a change that was killed while it switched the pages, if there is one."""
        journal = self._existing().journal
        if journal and not journal.finished:
            with self._changing() as change:
                change.commit(change.old, {})

    def preflight(self) -> State:
        """The state that `add` would start from, or its refusal of the index. Changes nothing."""
        self.store.refuse_unwritable()
        records = read_records(self.store)
        change = Change(records, records.state())
        change.refuse_foreign_parts()
        change.refuse_missing(change.missing(change.old.wheels()))
        return change.old

    def is_whole(self) -> bool:
        """Whether every link, page and file is there. Wheels are judged by their size."""
        records = self._existing(self._as_laid_out())
        change = Change(records, state := records.state())
        return change.site.shows(records.number, state) and not (
            change.missing(state.wheels()) or change.files.lacking_metadata(state)
        )

    def add(
        self,
        wheels: Sequence[Path],
        *,
        name: str | None = None,
        staged: bool = False,
        keep: int | None = None,
        url: str | None = None,
    ) -> WheelSet:
        """Add wheels that were already judged fit. A set's default name comes from its content."""
        if name is not None and not _SET_NAME.fullmatch(name):
            raise InputError(f"'{name}' cannot name a set", "Use letters, digits, '.' and '-'.")
        files = {}
        for wheel in wheels:
            if wheel.name in files:
                raise InputError(f"{wheel.name} is given twice", "Give each wheel once.")
            files[wheel.name] = describe(wheel)
        name = name or content_name(files)
        read_records(self.store)  # Someone else's folder gets no lock file.
        with self._changing() as change:
            added = change.old.with_set(name, files, "staged" if staged else "released")
            new = added.retaining(keep).but(url=added.url if url is None else public_url(url))
            _refuse_rivals(new, files)
            change.refuse_missing(change.missing(change.old.wheels() - set(files)))
            kept = {wheel.name: Source.of(wheel) for wheel in wheels if wheel.name in new.wheels()}
            change.commit(change.described(new, kept), change.needed_copies(kept, new))
        return added.named(name)

    def promote(self, name: str, keep: int | None = None) -> WheelSet:
        self._existing()
        with self._changing() as change:
            new = change.old.with_status(name, "released")
            _refuse_rivals(new.retaining(keep), new.named(name).wheels)
            change.refuse_missing(change.missing(new.wheels()))
            change.commit(new.retaining(keep), {})
        return new.named(name)

    def roll_back(self, name: str | None = None, keep: int | None = None) -> WheelSet:
        """Withdraw a released set, by default the newest."""
        with self.rolling_back(name, keep) as withdrawn:
            return withdrawn

    @contextmanager
    def rolling_back(self, name: str | None = None, keep: int | None = None) -> Iterator[WheelSet]:
        """Withdraw a set as `roll_back` does. Until the block ends, a rerun withdraws no other."""
        self._existing()
        with self._changing() as change:
            old = change.old
            if name:
                chosen = old.named(name)
            else:
                chosen = old.sets[-1] if self._was_rolling_back(old) else old.newest_release()
            if chosen.status == "staged":
                raise InputError(
                    f"the set '{name}' is only staged", "Leave it: users never see it."
                )
            withdrawn = old.with_status(chosen.name, "withdrawn")
            # Damage may be why the set is withdrawn, but what users fall back on must be whole.
            change.refuse_missing(change.missing(withdrawn.wheels("released")))
            change.refuse_foreign_parts()
            new = change.described(withdrawn.retaining(keep), {})
            if withdrawn != old:
                self.store.write(_ROLLBACK, _digest(new))
            change.commit(new, {})
        yield withdrawn.named(chosen.name)
        if self._was_rolling_back(new):
            self.store.remove(_ROLLBACK)

    def prune(self, keep: int) -> None:
        self._existing()
        with self._changing() as change:
            change.refuse_missing(change.missing(change.old.wheels()))
            change.commit(change.old.retaining(keep), {})

    def drop(self, names: Collection[str]) -> None:
        """Remove these sets, as retention would. Their file names keep their bytes."""
        self._existing()
        with self._changing() as change:
            change.commit(_without(change, names), {})

    def mend(self, wheels: Sequence[Path] = (), drop: Collection[str] = ()) -> list[str]:
        """Verify every byte and restore what is damaged, from `wheels` too. Returns notes.

        Where a record is lost, it goes by what is left. `drop` names sets to give up.
        """
        self._existing()
        with self._locked(keeps_sets=not drop) as records:
            state, note = salvage(records) if records.doubt() else (records.state(), "")
            change = Change(records, state, verify=True)
            new = _without(change, drop)
            missing = set(change.missing(new.wheels(), by_hash=True))
            copies = {
                wheel.name: Source.of(wheel)
                for wheel in wheels
                if wheel.name in missing and sha256_file(wheel) == state.files[wheel.name].sha256
            }
            change.refuse_missing(missing - set(copies))
            change.commit(new, copies)
        unlisted = records.wheels - {*state.files, *records.abandoned}
        return [
            *filter(None, [note]),
            *(f"restored {FILES}/{name}" for name in sorted(copies)),
            *(f"left {FILES}/{name} alone: no record lists it" for name in sorted(unlisted)),
        ]

    def export(self, destination: str | Path, url: str | None = None) -> "Index":
        """Make or renew a copy that has no links, in a folder or at s3://BUCKET/PREFIX."""
        copy = Index(destination, self._status)
        export(self._existing(), copy.store, None if url is None else public_url(url))
        return copy

    def _existing(self, store: Store | None = None) -> Records:
        records = read_records(store or self.store)
        if not records.number:
            raise InputError(f"there is no index in {self.store.location}", "Check --index.")
        return records

    def _as_laid_out(self) -> Store:
        return without_links(self.store) if self.store.has(EXPORT_MARK) else self.store

    @contextmanager
    def _locked(self, keeps_sets: bool = False) -> Iterator[Records]:
        store = self._as_laid_out() if keeps_sets else self.store
        with store.changing():
            if not keeps_sets and store.has(EXPORT_MARK):  # A later export would undo this change.
                store.remove(EXPORT_MARK)
            yield read_records(store)

    @contextmanager
    def _changing(self) -> Iterator[Change]:
        with self._locked() as records:
            yield Change(records, records.state())

    def _was_rolling_back(self, state: State) -> bool:
        return self.store.read(_ROLLBACK) == _digest(state)


def _refuse_rivals(state: State, wheels: Collection[str]) -> None:
    offered = sorted(state.wheels("released", "staged"))
    for wheel in wheels:
        if others := rivals(wheel, offered):
            raise ProdwheelsError(
                f"{wheel} and {others[0]} cannot be in one index: installers choose by build tag, "
                "whatever the GPU",
                "Give each list of targets an index of its own, or withdraw the other's set.",
            )


def _without(change: Change, names: Collection[str]) -> State:
    # The generation before counts, since this may be a rerun.
    known = {s.name for _, state in change.records.readable() for s in state.sets}
    refuse_unknown("set", names, known | {s.name for s in change.old.sets})
    return change.old.without(names)


def _digest(state: State) -> bytes:
    return hashlib.sha256(state.model_dump_json().encode()).hexdigest().encode()
