"""Entry points that an installer cannot make a script of."""

import re
from collections.abc import Iterator
from configparser import ConfigParser, Error

from prodwheels.archive.distinfo import SCRIPT_NAME
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, Severity, listing

_GROUPS = ("console_scripts", "gui_scripts")
_PYTHON = re.compile(r"python(3(\.\d+)?)?")


def check_scripts(wheel: WheelReport) -> Iterator[Finding]:
    for severity, message, fix in _faults(wheel.entry_points.decode("utf-8", "replace")):
        yield Finding("damaged-archive", severity, wheel.path.name, "", message, fix)


def _faults(text: str) -> Iterator[tuple[Severity, str, str]]:
    groups = ConfigParser(delimiters=("=",), interpolation=None)
    groups.optionxform = str  # type: ignore[assignment, method-assign]  # Case counts.
    try:
        groups.read_string(text)
    except Error:
        message = "its entry_points.txt is malformed or repeats a name, so uv does not install it"
        yield "warning", message, "Give each entry once, as NAME = MODULE:FUNCTION under a [GROUP]."
        return
    scripts = [entry for name in _GROUPS if name in groups for entry in groups[name].items()]
    if names := [name for name, target in scripts if ":" not in target]:
        message = f"pip and uv do not install it, as no function is named for {listing(names)}"
        yield "error", message, "Write each script's entry point as MODULE:FUNCTION."
    if names := [n for n, _ in scripts if _PYTHON.fullmatch(n) or not SCRIPT_NAME.fullmatch(n)]:
        message = f"uv does not install it, as no script may be named {listing(names)}"
        fix = "Name scripts with letters, digits, '_', '.' and '-', and not after Python itself."
        yield "warning", message, fix
