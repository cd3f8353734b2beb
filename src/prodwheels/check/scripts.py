"""Entry points that an installer cannot make a script of."""

import re
from collections.abc import Iterator
from configparser import ConfigParser, Error

from prodwheels.archive.distinfo import SCRIPT_NAME
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, Severity, listing

_GROUPS = ("console_scripts", "gui_scripts")
_RESERVED = re.compile(r"(pythonw?|pypy|graalpy)(3(\.\d+t?)?)?|\.+", re.IGNORECASE)
_NAMES_A_FUNCTION = re.compile(r": *\w")
_TARGET = re.compile(r"[\w.]+:[\w.]+ *(\[[^\]]*\])?")
_FORM = "Write it in UTF-8, with each entry once, as NAME = MODULE:FUNCTION under a [GROUP]."


def check_scripts(wheel: WheelReport) -> Iterator[Finding]:
    for severity, message, fix in _faults(wheel.entry_points):
        yield Finding("damaged-archive", severity, wheel.path.name, "", message, fix)


def _faults(data: bytes) -> Iterator[tuple[Severity, str, str]]:
    groups = ConfigParser(delimiters=("=",), interpolation=None, default_section="")
    groups.optionxform = str  # type: ignore[assignment, method-assign]  # Case counts.
    try:
        groups.read_string(data.decode())
    except UnicodeDecodeError:
        yield "error", "pip and uv do not install it: its entry_points.txt is not UTF-8", _FORM
        return
    except Error:
        yield "warning", "uv or pip refuses it: its entry_points.txt is malformed", _FORM
        return
    scripts = [entry for name in _GROUPS if name in groups for entry in groups[name].items()]
    if names := [name for name, target in scripts if not _NAMES_A_FUNCTION.search(target)]:
        message = f"pip and uv do not install it: no function is named for {listing(names)}"
        yield "error", message, _FORM
    elif names := [name for name, target in scripts if not _TARGET.fullmatch(target)]:
        message = f"uv or pip refuses it: the entry point of {listing(names)} is malformed"
        yield "warning", message, _FORM
    if names := [n for n, _ in scripts if _RESERVED.fullmatch(n) or not SCRIPT_NAME.fullmatch(n)]:
        message = f"uv refuses it: no script may be named {listing(names)}"
        fix = "Name scripts with letters, digits, '_', '.' and '-', and not after Python itself."
        yield "warning", message, fix
