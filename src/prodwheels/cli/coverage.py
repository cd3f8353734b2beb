"""The table of GPU code: a row for each file, or for a large set a line for each kind of gap."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from prodwheels.cli.page import COLUMNS, Line, Page
from prodwheels.cli.text import counted, printable
from prodwheels.wheelset.findings import listing

if TYPE_CHECKING:
    from prodwheels.check import Cover, Coverage

_TARGETS_IN_A_TABLE = 10
_MOST_ROWS = 12
_MOST_GAPS = 5


def coverage_page(rows: Sequence["Coverage"], whole: bool = True) -> Page:
    """The whole table if it is asked for or is small, and else its summary."""
    table = Page(list(_table(rows)))
    fits = table.rows <= _MOST_ROWS and all(len(line.text) <= COLUMNS for line in table.lines)
    return table if whole or fits else Page(list(_summary(rows)), is_shortened=True)


def _table(rows: Sequence["Coverage"]) -> Iterator[Line]:
    groups: dict[tuple[str, ...], list[Coverage]] = {}
    for row in rows:
        groups.setdefault(tuple(row.targets), []).append(row)
    for targets, group in groups.items():
        for start in range(0, len(targets), _TARGETS_IN_A_TABLE):
            shown = targets[start : start + _TARGETS_IN_A_TABLE]
            cells = [["GPU code in", *shown]]
            cells += ([row.file, *(_cell(t, row.targets[t]) for t in shown)] for row in group)
            cells = [list(map(printable, row)) for row in cells]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            heading, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
            yield Line(heading, heading, "bold", is_rigid=True)
            yield from (Line(text, is_rigid=True) for text in (*body, ""))


def _cell(target: str, cover: "Cover") -> str:
    """`yes`, or the other target's code that serves, or what is wrong."""
    if cover.status != "full":
        return "NO" if cover.status == "none" else "PARTLY"
    own = re.match(r"gfx[\w-]+|sm_\d+", target)
    exact = own and any(re.fullmatch(rf"{own[0]}([af]|:.*)?", code) for code in cover.code)
    return "yes" if exact else max(cover.code)


def _summary(rows: Sequence["Coverage"]) -> Iterator[Line]:
    """A line for the targets that every file serves, and one for those that lack the same files."""
    gaps: dict[str, list[str]] = {}
    for row in rows:
        for target, cover in row.targets.items():
            lacking = gaps.setdefault(target, [])
            if cover.status != "full":
                partly = " (partly)" if cover.status == "partial" else ""
                lacking.append(posixpath.basename(row.file) + partly)
    alike: dict[tuple[str, ...], list[str]] = {}
    for target, lacking in gaps.items():
        alike.setdefault(tuple(lacking), []).append(target)
    heading = f"GPU code in {counted(len(rows), 'file')}"
    yield Line(heading, heading, "bold")
    if served := alike.pop((), None):
        yield Line(f"  {' '.join(served)}: yes").clipped(2)
    worst_first = sorted(alike.items(), key=lambda item: -len(item[0]))
    for files, targets in worst_first[:_MOST_GAPS]:
        yield Line(f"  {listing(targets, 8)}: NO in {listing(files, 2)}").clipped(2)
    if others := [target for _, targets in worst_first[_MOST_GAPS:] for target in targets]:
        yield Line(f"  {listing(others, 8)}: NO in other files")
    yield Line("")
