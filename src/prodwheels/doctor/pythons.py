"""Extension modules that were built for another Python, or for another NumPy."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from packaging.tags import Tag, parse_tag

from prodwheels.doctor.commands import pip_install, python_path_entry, reinstall, set_variables
from prodwheels.doctor.run import ImportRun
from prodwheels.environment.survey import Installed, Survey
from prodwheels.wheelset.findings import Finding, error_if, listing
from prodwheels.wheelset.pythons import Python, admitted_pythons

_FOR_ONE_PYTHON = re.compile(r"(.+?)(\.cpython-3(\d+)(t?)[\w-]*\.so)")
_OLD_NUMPY = re.compile(
    r"compiled using NumPy 1\.x cannot be run|numpy\.dtype size changed|_ARRAY_API not found"
)


def foreign_modules(run: ImportRun) -> Iterator[Finding]:
    """An error if the import failed for want of one. Python does not even try such a file."""
    said = run.trace.said if run.trace.failed else ""
    for installed in run.stack.distributions:
        modules = dict(_for_other_pythons(installed, run.survey))
        missed = [name for name in modules if _is_missed(name, said)]
        if names := missed or (list(modules) if installed in run.stack.own else []):
            versions = listing(f"3.{modules[name][3]}{modules[name][4]}" for name in names)
            message = (
                f"{installed.name} {installed.version} has {listing(modules[n][0] for n in names)} "
                f"only for Python {versions}, and this is Python {run.survey.version}"
            )
            fix = _fix(installed, run.survey, versions)
            yield Finding.general("python-tag", error_if(bool(missed)), message, fix)


def numpy_mismatch(run: ImportRun) -> Iterator[Finding]:
    """A module that was compiled for NumPy 1, by NumPy's or Cython's own words."""
    numpy = run.survey.distributions.get("numpy")
    if not numpy or numpy.version.startswith("1.") or not _OLD_NUMPY.search(run.trace.said):
        return
    opened = (os.path.realpath(name) for name, _ in reversed(run.trace.opened))
    path = next((p for p in opened if run.survey.owners.get(p) not in (None, numpy)), "")
    what = run.survey.describe(path) if path else run.module
    message = f"{what} was built for NumPy 1, and cannot run with NumPy {numpy.version}"
    fix = pip_install(run.survey, [numpy], "numpy<2")
    yield Finding.general("numpy-abi", "error", message, fix)


def _for_other_pythons(installed: Installed, survey: Survey) -> Iterator[tuple[str, re.Match[str]]]:
    """Each module that has no file for this interpreter, with a file that it does have."""
    suffixes = (*survey.extension_suffixes, ".py")
    for name in installed.files:
        match = _FOR_ONE_PYTHON.fullmatch(name)
        if match and not any(match[1] + suffix in installed.record for suffix in suffixes):
            yield match[1].replace("/", "."), match


def _is_missed(module: str, said: str) -> bool:
    return f"'{module}'" in said or f"cannot import name '{module.rpartition('.')[2]}'" in said


def _fix(installed: Installed, survey: Survey, versions: str) -> str:
    if _claims_this_python(installed, survey):
        return (
            f"Use Python {versions}, or another release of {installed.name}: this one's wheel is "
            "tagged for Pythons that it does not serve."
        )
    if entry := python_path_entry(installed):
        kept = (one for one in os.environ["PYTHONPATH"].split(":") if one != entry)
        install = pip_install(survey, [installed], installed.pin)
        return f"{set_variables({'PYTHONPATH': ':'.join(kept)})} && {install}"
    return reinstall(survey, [installed])  # Another Python's pip put it there.


def _claims_this_python(installed: Installed, survey: Survey) -> bool:
    """Whether pip would pick the same wheel again, platform aside."""
    tags: set[Tag] = set()
    for line in re.findall(r"^Tag: *(\S+)", installed.read("WHEEL"), re.MULTILINE):
        with suppress(ValueError):
            tags |= parse_tag(line)
    is_free_threaded = re.search(r"cpython-\d+t", "".join(survey.extension_suffixes))
    this = Python(int(survey.version.split(".")[1]), bool(is_free_threaded))
    return not tags or this in admitted_pythons(frozenset(tags))
