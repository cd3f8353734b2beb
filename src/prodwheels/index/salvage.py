"""Rebuilding a state whose record is lost, from an earlier record and the pages."""

from collections.abc import Mapping

from packaging.utils import parse_wheel_filename

from prodwheels.index.pages import CHANNELS, read_channel
from prodwheels.index.records import GENERATIONS, Records
from prodwheels.index.state import File, State, Status, content_name
from prodwheels.index.withdrawn import in_the_way


def salvage(records: Records) -> tuple[State, str]:
    """The most that the records still tell, and a note on where it came from."""
    # A state never forgets a file, so the one with the most files is among the newest.
    states = [state for _, state in records.readable()] + [records.copied or State()]
    state = max(reversed(states), key=lambda state: len(state.files))
    # A copy that followed the links has the pages that were served at its top.
    for folder in ("", f"{GENERATIONS}/{records.number}/"):
        simple, staging = (read_channel(records.store, folder + channel) for channel in CHANNELS)
        if simple and staging and (shown := _as_shown(state, simple, staging)) != state:
            return shown, "rebuilt the record from the pages"
    return state, "took the newest record that is left: a later change, if any, must be made again"


def _as_shown(
    state: State,
    simple: tuple[dict[str, File], set[str]],
    staging: tuple[dict[str, File], set[str]],
) -> State:
    released, offered = (set(files) - yanked for files, yanked in (simple, staging))
    for wheel_set in state.sets:
        wheels = set(wheel_set.wheels)
        unlisted = in_the_way(wheels - simple[0].keys(), released)
        if wheel_set.status == "released" and (wheels & simple[1] or unlisted):
            state = state.with_status(wheel_set.name, "withdrawn")
        elif wheels <= released and not wheels <= state.wheels("released"):
            state = state.with_status(wheel_set.name, "released")
    shown: dict[Status, set[str]] = {
        "released": released,
        "staged": offered,
        "withdrawn": set(staging[0]),
    }
    for status, names in shown.items():
        state = _with_rest(state, {name: staging[0][name] for name in names}, status)
    return state


def _with_rest(state: State, shown: Mapping[str, File], status: Status) -> State:
    """Add a set for the files that the pages show and no set has."""
    rest = set(shown) - state.wheels()
    if not rest:
        return state
    # The lost set may have shared the other projects' wheels, which retention must then spare.
    projects = {parse_wheel_filename(name)[0] for name in rest}
    files = {
        name: file
        for name, file in shown.items()
        if name in rest or parse_wheel_filename(name)[0] not in projects
    }
    return state.with_set(f"recovered-{content_name(files)}", files, status)
