"""A scan's report as bytes, and back.

The bytes are MessagePack. They can name only the plain classes that are listed here, so reading
them runs nothing. An object is a list that starts with its class's number.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgpack
from packaging.tags import Tag
from packaging.version import Version

from prodwheels.archive import ArchiveProblem, Member
from prodwheels.archive.directory import Directory
from prodwheels.binary import Elf, KpackReference, Section, Segment, Symbols, dynamic
from prodwheels.parts import Part
from prodwheels.scan.evidence import Rule
from prodwheels.wheelset.contents import Binary, GpuCode, KernelData, Unread, WheelReport

_TUPLES = (Part, Rule, Section, Segment, Unread, dynamic.Version)
_RECORDS = (ArchiveProblem, Member, Elf, KpackReference, Symbols, Binary, GpuCode, KernelData)
_COLUMNS = [attrgetter(field.name) for field in fields(Member)]
_TEXT_ERRORS = "surrogatepass"  # A member's name need not be UTF-8.

# How to take an object of each class apart, and how to put it together.
_FORMS: dict[type, tuple[Callable[[Any], Sequence[Any]], Callable[..., Any]]] = {
    tuple: (tuple, lambda *items: items),
    frozenset: (tuple, lambda *items: frozenset(items)),
    Tag: (attrgetter("interpreter", "abi", "platform"), Tag),
    Version: (lambda version: [str(version)], Version),
    # By columns, which saves a call for each of its thousands of entries.
    Directory: (
        lambda one: [one.start, one.problems, *(list(map(c, one.entries)) for c in _COLUMNS)],
        lambda start, problems, *columns: Directory(list(map(Member, *columns)), start, problems),
    ),
    **{cls: (tuple, cls) for cls in _TUPLES},
    **{cls: (attrgetter(*(field.name for field in fields(cls))), cls) for cls in _RECORDS},
}
_MARKS = {cls: msgpack.ExtType(number, b"") for number, cls in enumerate(_FORMS)}
_MAKERS = [make for _, make in _FORMS.values()]


def to_bytes(report: WheelReport, note: object) -> bytes:
    """Encode a report, less its path, with a note. Raises ValueError if that cannot be done."""
    values = {field.name: getattr(report, field.name) for field in fields(report)}
    del values["path"]
    # Its members are nearly always the directory's files, which are most of the work.
    if report.directory and report.members == _files(report.directory):
        del values["members"]
    try:
        return bytes(
            msgpack.packb(
                [values, note], default=_as_list, strict_types=True, unicode_errors=_TEXT_ERRORS
            )
        )
    except (KeyError, OverflowError) as error:  # A damaged file's sizes can add up to 65 bits.
        raise ValueError(f"the report cannot be stored: {error}") from error


def from_bytes(data: bytes | memoryview, path: Path) -> tuple[WheelReport, Any]:
    """Decode a report of the wheel at `path`, and its note. Raises ValueError for other bytes."""
    try:
        values, note = msgpack.unpackb(
            data,
            ext_hook=lambda number, _: _MAKERS[number],
            list_hook=_from_list,
            strict_map_key=False,
            unicode_errors=_TEXT_ERRORS,
        )
        report = WheelReport(path=path, **{"members": (), **values})
        if "members" not in values:
            report = replace(report, members=_files(values["directory"]))
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"this is not a stored report: {error}") from error
    return report, note


def _files(directory: Directory) -> tuple[Member, ...]:
    return tuple(entry for entry in directory.entries if not entry.name.endswith("/"))


def _as_list(value: object) -> list[Any]:
    return [_MARKS[type(value)], *_FORMS[type(value)][0](value)]


def _from_list(items: list[Any]) -> Any:
    return items[0](*items[1:]) if items and callable(items[0]) else items
