"""Putting a proven set in the output folder, and taking out what it supersedes.

The output folder holds wheels only. Which of them are ours is noted in the work folder, and in an
extended attribute of each, which outlives the work folder where the file system has them.
"""

import fcntl
import json
import os
import platform
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from prodwheels.owned import OwnedFolder
from prodwheels.pipeline.context import Context
from prodwheels.pipeline.stamps import Stamps
from prodwheels.plan import Step
from prodwheels.plan.versions import QUICK_LABEL
from prodwheels.recipe.work_folder import work_entries

_RECORD = "delivered.json"
_SCHEMA = 1
_ATTRIBUTE = "user.prodwheels.delivered"
_SET_ASIDE = "superseded"


def output_entries(output_dir: Path) -> list[Path]:
    """What a build keeps in an output folder, which may hold a checkout's files too."""
    return [output_dir / _SET_ASIDE, *output_dir.glob("*.whl")]


def adopt_earlier(context: Context) -> None:
    """Record the wheels that the first release delivered from this work folder."""
    if (context.variant.folder / _RECORD).exists():
        return
    for step in context.variant.steps:
        stamps = Stamps(step.folder.root)
        for wheel in stamps.outputs("repair") if stamps.has("repair") else ():
            if content := context.hashes.of(wheel):
                _note(context, content, _python(step))


def deliver(sets: Sequence[tuple[Context, Sequence[Path]]]) -> list[Path]:
    """Put the wheels in the output folder.

    Providers come first, so that no wheel is ever there without those that it needs.
    """
    out = sets[0][0].options.output_dir
    made: dict[str, tuple[Context, Path]] = {}
    for context, wheels in sets:
        for wheel in wheels:
            made.setdefault(wheel.name, (context, wheel))
    with _taking_turns(out):
        for context, wheel in made.values():
            _copy(context, wheel)
        for context, wheel in made.values():
            for other in sorted(out.glob("*.whl")):
                if other.name not in made:
                    _withdraw_if_superseded(context, other, wheel)
    return [out / name for name in made]


def _copy(context: Context, wheel: Path) -> None:
    out, content = context.options.output_dir, context.hashes.of(wheel)
    if context.hashes.of(out / wheel.name) == content:
        return
    python = _python(context.variant.steps[0])
    _note(context, content, python)  # First, so that a kill leaves no wheel that we do not know.
    with wheel.open("rb") as source, OwnedFolder(out).write(wheel.name) as copy:
        shutil.copyfileobj(source, copy, 1 << 20)
        with suppress(OSError):
            os.setxattr(copy.fileno(), _ATTRIBUTE, f"{content} {python}".encode())
    context.hashes.of(out / wheel.name)  # While it is in memory, to spare the next build.


def _withdraw_if_superseded(context: Context, old: Path, new: Path) -> None:
    name, version, _, tags = parse_wheel_filename(new.name)
    try:
        old_name, old_version, _, old_tags = parse_wheel_filename(old.name)
    except InvalidWheelFilename:
        return
    is_built = any(new.is_relative_to(step.folder.root) for step in context.variant.steps)
    # Providers are pinned exactly, so another version of one is never picked by mistake.
    if old_name != name or not (
        old_version == version or (is_built and _outranks(old_version, version))
    ):
        return
    built_with, python = _built_with(context, old), _python(context.variant.steps[0])
    same_tags = {(t.interpreter, t.abi) for t in tags} & {(t.interpreter, t.abi) for t in old_tags}
    if not built_with:
        if same_tags:
            context.reporter.noted(f"pip may pick {old}, which we have no record of making")
        return
    if built_with != python and not (same_tags and built_with.endswith(platform.machine())):
        return
    out = OwnedFolder(old.parent)
    if old_version == version:
        out.remove(old.name)
        context.reporter.noted(f"removed {old.name}, which {new.name} replaces")
    else:
        moved = out.move(old.name, f"{_SET_ASIDE}/{old.name}")
        context.reporter.noted(f"pip could pick {old.name}, so it is now in {moved.parent}")


def _outranks(old: Version, new: Version) -> bool:
    """Whether `old` is of the same variant, and what pip takes when it is given no version."""
    theirs, ours = (re.sub(r"^git[0-9a-f]+\.", "", version.local or "") for version in (old, new))
    # A release supersedes its rehearsal, and never the reverse.
    is_same_variant = theirs in (ours, f"{ours}.{QUICK_LABEL}")
    return is_same_variant and (not old.is_prerelease, old) > (not new.is_prerelease, new)


def _python(step: Step) -> str:
    """What a step builds for, as in `python3.12 x86_64`."""
    names = sorted(folder.name for folder in step.folder.venv.glob("lib/python*"))
    return " ".join((*names, platform.machine()))


def _built_with(context: Context, wheel: Path) -> str | None:
    """The `_python` of a wheel that we delivered, and None for any other."""
    content = context.hashes.of(wheel)
    with suppress(OSError):
        noted, _, python = os.getxattr(wheel, _ATTRIBUTE).decode().partition(" ")
        if noted == content:
            return python
    folder = context.variant.folder
    records = map(_delivered, (folder, *work_entries(folder.parent)))
    return next((record[content] for record in records if content in record), None)


def _delivered(folder: Path) -> dict[str, str]:
    try:
        stored = json.loads((folder / _RECORD).read_text())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return dict(stored["wheels"]) if stored.get("schema") == _SCHEMA else {}


def _note(context: Context, content: str, python: str) -> None:
    wheels = _delivered(context.variant.folder) | {content: python}
    record = {"schema": _SCHEMA, "wheels": wheels}
    OwnedFolder(context.variant.folder).write_text(_RECORD, json.dumps(record, indent=1))


@contextmanager
def _taking_turns(out: Path) -> Iterator[None]:
    """Lock the output folder.

    Two builds that supersede each other could otherwise both take the other's wheel out.
    """
    descriptor = os.open(OwnedFolder(out).make(), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        OwnedFolder(out).clear_scratch()
        yield
    finally:
        os.close(descriptor)
