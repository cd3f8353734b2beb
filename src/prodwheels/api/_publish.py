"""`api.publish`."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prodwheels import arguments
from prodwheels.api._call import Succeeded, api_call, as_printed
from prodwheels.api._importing import IMPORT_LOCK
from prodwheels.archive import find_sdists, find_wheels
from prodwheels.arguments import Paths, StrPath, Targets, Texts
from prodwheels.errors import InputError
from prodwheels.index import Index, WheelSet, install_commands, public_url
from prodwheels.index.runtimes import runtime_indexes
from prodwheels.progress import Progress, ProgressReporter
from prodwheels.wheelset.thinned import serving_more


@dataclass(frozen=True)
class PublishResult(Succeeded):
    set: WheelSet | None  # The one that was added, promoted or withdrawn.
    sets: Sequence[WheelSet]  # All that the index now has.
    left_out: Sequence[str] = ()  # Source distributions that lay beside the wheels.
    install: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Commands, by runtime.
    exported: str | None = None  # Where the copy is. `install` is then for the copy.

    def to_json(self) -> dict[str, Any]:
        sets = [one.model_dump() for one in self.sets]
        name = self.set and self.set.name
        more = {"left_out": list(self.left_out), "install": self.install, "exported": self.exported}
        return as_printed({"set": name, "sets": sets, **more})


def publish(
    paths: Paths | None = None,
    *,
    index: StrPath,
    name: str | None = None,
    stage: bool = False,
    keep: int | None = None,
    drop: Texts | None = None,
    allow_quick: bool = False,
    targets: Targets | None = None,
    require: Texts | None = None,
    allow_external: Texts | None = None,
    waive: Texts | None = None,
    recipe_dir: Paths | None = None,
    promote: str | None = None,
    rollback: str | bool | None = None,
    list: bool = False,
    mend: bool = False,
    url: str | None = None,
    against: Paths | None = None,
    export: StrPath | None = None,
    progress: Progress | None = None,
) -> PublishResult:
    """Add a set that passes `check` to a static index, or manage the sets that it has.

    `index` and `export` are folders or s3://BUCKET/PREFIX. `rollback` is a set's name, or True
    for the newest.
    """
    with api_call(progress) as reporter:
        given, dropped = arguments.paths(paths), arguments.texts(drop)
        actions = {"--promote": promote, "--rollback": rollback, "--list": list, "--mend": mend}
        actions["--export"] = None if export is None else os.fspath(export)
        arguments.refuse_together(actions)
        action = next((flag for flag, value in actions.items() if value not in (None, False)), "")
        arguments.require_positive("--keep", keep)
        _refuse_misplaced(action, given, dropped, keep)
        if url is not None:
            url = public_url(url)
            if action not in ("", "--export") or dropped or (keep and not given):
                raise InputError("--url goes alone, with a set or with --export", "Run it alone.")
        if "" in (index, export):
            raise InputError("--index or --export is empty", "Give a folder or s3://BUCKET/PREFIX.")
        checks: dict[str, Any] = {
            "targets": arguments.texts(targets),
            "require": arguments.texts(require),
            "allow_external": arguments.texts(allow_external),
            "waive": arguments.texts(waive),
            "recipe_dir": arguments.texts(recipe_dir),
            "against": arguments.texts(against),
        }
        if action or not given:
            _refuse_without_set({"name": name, "stage": stage, "allow_quick": allow_quick} | checks)

        store, changed = Index(os.fspath(index), reporter.status), None
        left_out: Sequence[Path] = ()
        if action == "--rollback":
            chosen = rollback if isinstance(rollback, str) else None
            changed = _roll_back(store, chosen, keep, reporter)
        elif mend:
            reporter.status("verifying every file ...")
            for note in store.mend(find_wheels(given), dropped):
                reporter.status(note)
        elif export is not None:
            store = store.export(os.fspath(export), url)
        elif given:
            store.store.refuse_unwritable()  # Now, as the check may take minutes.
            wheels = _admitted(find_wheels(given), allow_quick, checks, reporter)
            left_out = find_sdists(given)
            for sdist in left_out:
                reporter.warning(
                    f"{sdist.name} is not published: an index takes only wheels. "
                    "If users need it, build its wheel with `pip wheel --no-deps`"
                )
            changed = store.add(wheels, name=name, staged=stage, keep=keep, url=url)
        elif promote is not None:
            changed = store.promote(promote, keep)
        elif dropped:
            store.drop(dropped)
        elif list:
            if not store.is_whole():
                reporter.warning("the index lacks links, pages or files: run `publish` with --mend")
        elif keep:
            store.prune(keep)
        elif url is not None:
            store.set_url(url)
        else:
            raise InputError(
                "there is nothing to publish",
                "Give wheels, or --promote, --rollback, --keep, --drop, --mend, --export or "
                "--list.",
            )
        state = store.state()
        shown = changed if changed and changed.status != "withdrawn" else None
        if shown:
            indexes = runtime_indexes(state, staged=shown.status == "staged").values()
            groups = [{wheel.file for wheel in index_wheels} for index_wheels in indexes]
            _warn_of_unplaced(groups, shown, reporter)
            _warn_of_lost_gpus(groups, state.wheels("released"), shown, reporter)
        if (shown or export) and (warning := store.address_warning(state)):
            reporter.warning(warning)
        install: dict[str, tuple[str, ...]] = {}
        for command in install_commands(state, shown):
            texts = install.get(command.runtime, ())
            install[command.runtime] = (*texts, command.text(store.url(state)))
        sdists = tuple(path.name for path in left_out)
        exported = store.store.location if export else None
        return PublishResult(changed, state.sets, sdists, install, exported)


def _warn_of_unplaced(
    groups: Sequence[set[str]], added: WheelSet, reporter: ProgressReporter
) -> None:
    placed = {file for group in groups for file in group}
    if unplaced := [wheel for wheel in added.wheels if wheel not in placed]:
        reporter.warning(
            f"in no runtime's index under whl/, only in simple/: {', '.join(unplaced)}. Nothing "
            "tells the runtime's major and minor version: give them a local version such as "
            "+cu130 or +rocm7.2, or publish that runtime's wheels too"
        )


def _warn_of_lost_gpus(
    groups: Sequence[set[str]], released: set[str], added: WheelSet, reporter: ProgressReporter
) -> None:
    for wheel in added.wheels:
        beside = {file for group in groups if wheel in group for file in group} or released
        if others := serving_more(wheel, sorted(beside & released)):
            reporter.warning(
                f"{wheel} lacks GPUs that {others[0]} serves, and installers choose by version, "
                "whatever the GPU. Give each list of targets an index of its own"
            )


def _refuse_misplaced(
    action: str, paths: Sequence[Path], drop: Sequence[str], keep: int | None
) -> None:
    if paths and action not in ("", "--mend"):
        raise InputError(
            "--export, --promote, --rollback and --list take no wheels", "Leave them out."
        )
    if drop and action != "--mend" and (paths or action):
        raise InputError("--drop goes alone, or with --mend", "Run it as a command of its own.")
    if keep and (drop or action in ("--mend", "--list", "--export")):
        raise InputError(
            "--export, --list, --mend and --drop take no --keep", "Run it as a command of its own."
        )


def _refuse_without_set(flags: Mapping[str, object]) -> None:
    for name, value in flags.items():
        if value:
            raise InputError(
                f"--{name.replace('_', '-')} is for a set that is being added", "Leave it out."
            )


def _admitted(
    wheels: Sequence[Path], allow_quick: bool, checks: Mapping[str, Any], reporter: ProgressReporter
) -> Sequence[Path]:
    """Return the set's own wheels, if they are fit for release."""
    with IMPORT_LOCK:  # They are slow to import, and of no use to --list or --rollback.
        from prodwheels.against import named_files
        from prodwheels.api._check import check_set
        from prodwheels.nightly import refuse_rehearsals, refuse_unless_checked

    elsewhere = named_files(checks["against"])
    wheels = [wheel for wheel in wheels if wheel.resolve() not in elsewhere]
    if not wheels:
        raise InputError("there is nothing to publish: --against names every wheel", "Add yours.")
    if not allow_quick:
        refuse_rehearsals(wheels, "give --allow-quick")
    reporter.status(f"checking {len(wheels)} {'wheel' if len(wheels) == 1 else 'wheels'} ...")
    refuse_unless_checked(check_set(wheels, **checks, status=reporter.status))
    return wheels


def _roll_back(
    store: Index, name: str | None, keep: int | None, reporter: ProgressReporter
) -> WheelSet:
    started = time.monotonic()
    with store.rolling_back(name, keep) as withdrawn:
        # Inside the block, so that a caller hears of it before a rerun could withdraw another set.
        reporter.finished(f"withdrew '{withdrawn.name}'", time.monotonic() - started, skipped=False)
    return withdrawn
