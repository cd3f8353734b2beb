"""Installed files that are not the wheel's any more: the one fault that a reinstall cures."""

import os
from collections.abc import Callable
from contextlib import suppress

from installer.records import InvalidRecordEntry, RecordEntry

from prodwheels.doctor.commands import reinstall
from prodwheels.doctor.run import ImportRun
from prodwheels.environment.survey import Installed
from prodwheels.wheelset.findings import Finding, listing


def deleted_files(run: ImportRun) -> list[Finding]:
    """The files that a failed import asked for, and that RECORD lists in vain."""

    def is_deleted(installed: Installed, name: str) -> bool:
        path = f"{installed.info.parent}/{name}"
        return not os.path.exists(path) and _is_named(path, name, run.trace.said)

    return _findings(run, is_deleted, "missing")


def changed_files(run: ImportRun, evidence: str) -> list[Finding]:
    """The files that `evidence` speaks of, and that differ from RECORD.

    Others are left out, because images strip and patch wheels without harm.
    """

    def is_changed(installed: Installed, name: str) -> bool:
        path = f"{installed.info.parent}/{name}"
        return _is_named(path, name, evidence) and _differs(installed, name)

    return _findings(run, is_changed, "not as the wheel has it")


def _findings(
    run: ImportRun, is_damaged: Callable[[Installed, str], bool], how: str
) -> list[Finding]:
    opened = (os.path.realpath(name) for name, _ in run.trace.opened)
    paths = (*opened, *(library.path for library in run.replay.mapped))
    owners = filter(None, map(run.survey.owners.get, paths))
    involved = dict.fromkeys((*run.stack.distributions, *owners))
    damaged = {
        one: names
        for one in involved
        if one.read("INSTALLER").strip() != "conda"  # It patches files, and keeps their RECORD.
        and (names := [name for name in one.files if is_damaged(one, name)])
    }
    findings = []
    for one, names in damaged.items():
        message = f"{one.name} {one.version} is damaged. {how.capitalize()}: {listing(names)}"
        if rivals := [
            other.name
            for other in run.survey.distributions.values()
            if other is not one and not other.record.keys().isdisjoint(names)
        ]:
            message += f". {listing(rivals)} installs the same path, so keep only one of them"
        fix = reinstall(run.survey, damaged)
        findings.append(Finding.general("damaged-install", "error", message, fix))
    return findings


def _is_named(path: str, name: str, text: str) -> bool:
    """Whether an error speaks of a file: by its path, as a library, or as a module."""
    file = name.rpartition("/")[2]
    if path in text or (".so" in file and file in text):
        return True
    if not file.endswith((".py", ".so")):
        return False
    module = f"{name.removesuffix(file)}{file.partition('.')[0]}".removesuffix("/__init__")
    parent, _, last = module.replace("/", ".").rpartition(".")
    dotted = f"{parent}.{last}".lstrip(".")
    is_taken_from = f"cannot import name '{last}' from" in text and f"'{parent}'" in text
    return is_taken_from or f"No module named '{dotted}'" in text


def _differs(installed: Installed, name: str) -> bool:
    with suppress(InvalidRecordEntry, OSError, ValueError):
        entry = RecordEntry.from_elements(name, *installed.record[name])
        with (installed.info.parent / name).open("rb") as file:
            return not entry.validate_stream(file)
    return False
