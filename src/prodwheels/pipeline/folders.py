"""Which folders of a work folder are ours to change."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from prodwheels.errors import InputError
from prodwheels.files import sha256_file
from prodwheels.owned import OwnedFolder
from prodwheels.pipeline.context import Reporter
from prodwheels.pipeline.stamps import Stamps
from prodwheels.plan import VariantPlan
from prodwheels.recipe.work_folder import STAMPS_FILE

_LOCK = ".lock"


@contextmanager
def claimed(variant: VariantPlan, reporter: Reporter) -> Iterator[None]:
    """Hold the variant's folder and its steps' folders. Refuses one that we did not make."""
    work = OwnedFolder(variant.folder.parent)
    _refuse_foreign(work.make(variant.folder), holds_steps=True)
    lock = FileLock(variant.folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        reporter.noted(f"waiting for another build that is using {variant.folder}")
        lock.acquire()
    try:
        _mark(variant.folder)
        for step in variant.steps:
            if step.checkout.path and step.checkout.path.is_relative_to(step.folder.root):
                raise InputError(
                    f"the checkout {step.checkout.path} is in the folder that its build works in",
                    "Give another --work-dir, or move the checkout.",
                )
            _refuse_foreign(work.make(step.folder.root), holds_steps=False)
            _mark(step.folder.root)
            if step.folder.log.is_symlink():
                work.remove(step.folder.log)
        yield
    finally:
        lock.release()


def _is_marked(folder: Path) -> bool:
    return (folder / STAMPS_FILE).is_file()


def _mark(folder: Path) -> None:
    if not _is_marked(folder):
        Stamps(folder).forget_all()
    OwnedFolder(folder).clear_scratch()


def _refuse_foreign(folder: Path, holds_steps: bool) -> None:
    # The first release marked a variant's folder only when one of its own stages ended.
    strangers = [
        entry.name
        for entry in folder.iterdir()
        if not entry.name.startswith((_LOCK, f".{STAMPS_FILE}"))
        and not (holds_steps and _is_marked(entry))
    ]
    if strangers and not _is_marked(folder):
        raise InputError(
            f"{folder} holds {min(strangers)}, and is not a folder that prodwheels made",
            "Give another --work-dir, or move that folder away.",
        )


def clean(variant: VariantPlan) -> None:
    """Empty the steps' folders, all but the mark that makes them ours."""
    Stamps(variant.folder).forget_all()
    for step in variant.steps:
        Stamps(step.folder.root).forget_all()  # First, since removing a tree takes a while.
        for entry in step.folder.root.iterdir():
            if entry.name != STAMPS_FILE:
                OwnedFolder(step.folder.root).remove(entry)


@contextmanager
def remade(folder: Path) -> Iterator[Path]:
    """Scratch whose wheels then become `folder`'s. One that comes out the same is left alone."""
    owned = OwnedFolder(folder.parent)
    with owned.scratch() as scratch:
        yield scratch
        made = {wheel.name: wheel for wheel in scratch.glob("*.whl")}
        for old in owned.make(folder).iterdir():
            new = made.get(old.name)
            if new and not old.is_symlink() and sha256_file(old) == sha256_file(new):
                del made[old.name]
            else:
                owned.remove(old)
        for name, wheel in made.items():
            owned.move(wheel, folder / name)
