"""A night and its index: whether its name is free, and finishing what a killed run began.

Before the index changes, the history gets the night as it will then be. So after a kill at any
point the index and that record together tell what happened.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from prodwheels.errors import ProdwheelsError
from prodwheels.index import Index, State, WheelSet
from prodwheels.nightly.context import NightlyRun
from prodwheels.nightly.demands import Digests, build_problems
from prodwheels.nightly.history import History, unfinished, was_published
from prodwheels.nightly.record import Night, Publication
from prodwheels.nightly.report import write_reports
from prodwheels.owned import OwnedFolder


def index_of(tonight: NightlyRun) -> Index | None:
    settings = tonight.config.publish
    return Index(tonight.path(settings.index)) if settings else None


def publish(tonight: NightlyRun) -> WheelSet:
    settings = tonight.config.publish
    assert settings
    index = Index(tonight.path(settings.index))
    return index.add(tonight.wheels(), name=tonight.name, staged=settings.stage, keep=settings.keep)


def visible_state(tonight: NightlyRun) -> State:
    """The index's state, or an empty one on a machine that cannot see it, such as a builder."""
    with suppress(ProdwheelsError, OSError):
        if index := index_of(tonight):
            return index.state()
    return State()


def holds(state: State, name: str, digests: Digests) -> bool:
    """Whether the index has a set of this name, and of these very bytes."""
    found = state.find(name)
    return bool(found and {wheel: state.files[wheel].sha256 for wheel in found.wheels} == digests)


def is_published(tonight: NightlyRun) -> bool:
    """Whether this configuration has already put this night in the index.

    Raises ProdwheelsError for whatever else is known now to keep the night out of it.
    """
    if not (index := index_of(tonight)):
        return False
    state = index.preflight()
    if state.find(tonight.name):
        if _interrupted(tonight, state):
            return True
        digests = tonight.digests()
        if holds(state, tonight.name, digests) and not build_problems(tonight, digests):
            return True
    refuse_taken_name(tonight, state)
    return False


def refuse_taken_name(tonight: NightlyRun, state: State) -> None:
    if state.find(tonight.name):
        raise ProdwheelsError(
            f"the index already has a set '{tonight.name}', from an earlier run or from another "
            "configuration",
            f"Give a name of its own, as with --night {tonight.name}.2, or give each "
            "configuration its own index.",
        )
    refuse_dropped_night(tonight, state)


def refuse_dropped_night(tonight: NightlyRun, state: State) -> None:
    """Refuse an old night whose set was withdrawn or aged out, or it would come back."""
    pending = unfinished(tonight.history, tonight.name)
    wheels = set(pending.digests) if pending else was_published(tonight.history, tonight.name)
    if wheels and wheels <= state.files.keys() and not wheels <= state.wheels():
        raise ProdwheelsError(
            f"night {tonight.name} was published, and has since been dropped from the index",
            f"Give a new name, as with --night {tonight.name}.2.",
        )


def finish_interrupted(tonight: NightlyRun, history: History) -> Night | None:
    """Complete the record of each night that was killed once published. Returns tonight's."""
    state = visible_state(tonight)
    for name in history.unfinished():
        earlier = unfinished(tonight.history, name)
        if earlier and holds(state, name, earlier.digests):
            past = History(tonight.history, name, lambda warning: None)
            conclude(earlier.night, past, OwnedFolder(tonight.history).path(name))
    if not (pending := _interrupted(tonight, state)):
        return None
    night = pending.night
    if state.named(tonight.name).status == "withdrawn":
        warnings = (*night.warnings, "this set has since been rolled back")
        night = night.model_copy(update={"warnings": warnings})
    elif tonight.digests() == pending.digests:
        publish(tonight)  # The index may not have switched its pages, or applied `keep`.
    elif (index := index_of(tonight)) and (settings := tonight.config.publish):
        index.prune(settings.keep or len(state.sets))  # Any change does that too.
    return conclude(night, history, tonight.folder)


def conclude(night: Night, history: History, folder: Path) -> Night:
    write_reports(night, history.recent(), folder)
    history.finish(night)
    return night


def _interrupted(tonight: NightlyRun, state: State) -> Publication | None:
    pending = unfinished(tonight.history, tonight.name)
    if not pending or not holds(state, tonight.name, pending.digests):
        return None
    # Two configurations may share a history as well as an index.
    targets = [row.target for row in pending.night.targets]
    config = tonight.config
    is_ours = (pending.night.recipes, targets) == (config.recipes, [*map(str, config.targets)])
    return pending if is_ours else None


def reserved_name(tonight: NightlyRun) -> AbstractContextManager[None]:
    """Keep another configuration, started at the same hour, from building for the same name."""
    index = index_of(tonight)
    if not index or not index.path.is_dir():
        return nullcontext()
    return _reserved(OwnedFolder(index.path), f".night-{tonight.name}.lock")


@contextmanager
def _reserved(index: OwnedFolder, name: str) -> Iterator[None]:
    with exclusive(index.path(name), f"on this night for the index {index.root}"):
        try:
            yield
        finally:
            index.remove(name)


@contextmanager
def exclusive(lock_file: Path, where: str) -> Iterator[None]:
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise ProdwheelsError(
            f"another nightly is at work {where}", "Wait for it, or give another --night."
        ) from None
    with lock:
        yield
