"""Keeping a copy of an index that has no links in it: for rsync, a static host or a bucket."""

from prodwheels.errors import InputError
from prodwheels.index.change import Change
from prodwheels.index.records import Records, read_records
from prodwheels.index.storage import FolderStore, Store

# Says that only exports have written there. Any change to its sets removes it.
EXPORT_MARK = "prodwheels-export"


def export(records: Records, destination: Store, url: str | None) -> None:
    """Bring `destination` to the state of an index. It copies only the wheels that are new."""
    inner, outer = (_place(store) for store in (destination, records.store))
    if inner.startswith(outer):
        raise InputError(
            f"{destination.location} is the index itself, or lies inside it",
            "Give --export a place outside it.",
        )
    destination = without_links(destination)
    origin = Change(records, state := records.state())
    origin.refuse_missing(origin.missing(state.wheels()))
    _own_records(destination, origin)  # Someone else's folder gets no lock file.
    with destination.changing():
        copy = _own_records(destination, origin)
        change = Change(copy, copy.state())
        change.refuse_foreign_parts()
        wheels = {name: origin.files.source(name) for name in state.wheels()}
        new = state.but(url=(change.old.url or state.url) if url is None else url)
        copies = change.needed_copies(wheels, new)
        destination.write(EXPORT_MARK, b"A copy, which `prodwheels publish --export` renews.\n")
        change.commit(new, copies)


def without_links(store: Store) -> Store:
    """The same place, laid out as an export is."""
    if isinstance(store, FolderStore):
        return FolderStore(store.folder.root, has_links=False)
    return store


def _place(store: Store) -> str:
    return f"{store.folder.root.resolve() if isinstance(store, FolderStore) else store.location}/"


def _own_records(destination: Store, origin: Change) -> Records:
    """The destination's records, if it is new or an earlier export of this index."""
    records = read_records(destination)
    if not records.number:
        return records
    is_copy = destination.has(EXPORT_MARK)
    if not is_copy or not records.state().files.items() <= origin.old.files.items():
        raise InputError(
            f"{destination.location} holds an index that is no earlier export of this one, or "
            "that has been changed since",
            "Give --export a new place.",
        )
    return records
