"""Findings as text: all of them, or the worst that fit a number of rows, and the rest counted."""

import re
from collections.abc import Sequence

from prodwheels.cli.page import Line, Page
from prodwheels.cli.text import counted
from prodwheels.wheelset.demangle import demangled
from prodwheels.wheelset.findings import Entry, summarize_places

STYLES = {"error": "bold red", "warning": "yellow"}

_ROWS_OF_A_CAUSE = 8
_ROWS_OF_A_BRIEF = 2
_ROWS_OF_THE_REST = {"error": 20, "warning": 2}
_ROWS_KEPT_FOR_WARNINGS = 10
_NAME = re.compile(r"[\w$/+-]+(?:[._/:]+[\w$+-]+)+|gfx\w+")  # Of a file, a symbol or a GPU.


def whole_page(entries: Sequence[Entry]) -> Page:
    """Every entry, with each of its places, messages and fixes."""
    findings = [finding for entry in entries for finding in entry.findings]
    messages = dict(zip(findings, demangled(f.message for f in findings), strict=True))
    lines: list[Line] = []
    for entry in entries:
        is_lone = len(entry.findings) == 1
        text = messages[entry.findings[0]] if is_lone else entry.text
        lines += (_heading(entry, entry.where), Line(f"  {text}"))
        for finding in () if is_lone else entry.findings:
            lines.append(Line(f"  - {summarize_places([(finding.wheel, finding.file)])}"))
            if messages[finding] != text:
                lines.append(Line(f"    {messages[finding]}"))
            if finding.fix != entry.findings[0].fix:
                lines.append(Line(f"    fix: {finding.fix}"))
        lines.append(Line(f"  fix: {entry.fix}"))
    return Page(lines)


def short_page(entries: Sequence[Entry], rows: int) -> Page:
    """The worst entries in full, and the others named or counted, in about `rows` rows.

    Every code is there however little room there is, and so is the worst error of each, in full.
    """
    errors = [entry for entry in entries if entry.severity == "error"]
    warnings = [entry for entry in entries if entry.severity != "error"]
    page = _fitted(errors, rows - _fitted(warnings, _ROWS_KEPT_FOR_WARNINGS).rows)
    page.extend(_fitted(warnings, rows - page.rows))
    return page


def totals(entries: Sequence[Entry]) -> str:
    """As in "3 errors (140 places), 1 warning"."""
    parts = []
    for severity in STYLES:
        places = [len(entry.places) for entry in entries if entry.severity == severity]
        more = f" ({sum(places)} places)" if sum(places) > len(places) else ""
        parts.append(counted(len(places), severity) + more)
    return ", ".join(parts)


def _fitted(entries: Sequence[Entry], rows: int) -> Page:
    """Give the codes turns at showing one more of their entries, for as long as that fits."""
    by_code: dict[str, list[Entry]] = {}
    for entry in entries:
        by_code.setdefault(entry.code, []).append(entry)
    page = Page()
    if len(entries) <= rows:
        for group in by_code.values():
            page.extend(_section(group, len(group)))
        if page.rows <= rows:
            return page
    shown = {code: int(group[0].severity == "error") for code, group in by_code.items()}
    sections = {code: _section(group, shown[code]) for code, group in by_code.items()}
    if sum(section.rows for section in sections.values()) > rows:
        briefs = (code for code in by_code if not shown[code])
        sections |= {code: Page([_brief(by_code[code]).clipped(1)], True) for code in briefs}
    waiting = list(by_code)
    while waiting:
        code = waiting.pop(0)
        if shown[code] < len(by_code[code]):
            longer = {**sections, code: _section(by_code[code], shown[code] + 1)}
            if sum(section.rows for section in longer.values()) <= rows:
                sections, shown[code] = longer, shown[code] + 1
                waiting.append(code)
    page = Page()
    for section in sections.values():
        page.extend(section)
    return page


def _section(entries: Sequence[Entry], shown: int) -> Page:
    """The entries of one code and severity, of which the first `shown` are given in full."""
    if not shown:
        return Page([_brief(entries)], is_shortened=True)
    page, last_fix = Page(), ""
    for entry in entries[:shown]:
        text = Line(f"  {entry.text}")
        clipped = text.clipped(_ROWS_OF_A_CAUSE)
        fix = "as above" if entry.fix == last_fix else entry.fix
        lines = [_heading(entry, entry.where), clipped, Line(f"  fix: {fix}")]
        page.extend(Page(lines, is_shortened=len(entry.findings) > 1 or clipped != text))
        last_fix = entry.fix
    if entries[shown:]:
        page.extend(Page([_rest(entries[shown:], entries[0])], is_shortened=True))
    return page


def _heading(entry: Entry, text: str) -> Line:
    label = f"{entry.severity} {entry.code}"
    return Line(f"{label}: {text}" if text else label, label, STYLES[entry.severity])


def _brief(entries: Sequence[Entry]) -> Line:
    first = entries[0]
    count = f"{_count(entries)}: " if entries[1:] or first.places[1:] else ""
    file = first.places[0][1].rpartition("/")[2]
    place = f"{file}: " if file and len(first.places) == 1 and file not in first.text else ""
    example = "for one, " if entries[1:] else ""
    return _heading(first, f"{count}{example}{place}{first.text}").clipped(_ROWS_OF_A_BRIEF)


def _rest(entries: Sequence[Entry], like: Entry) -> Line:
    """Count the entries, and name what each is about as far as there is room."""
    known = set(_NAME.findall(_cause(like)))
    subjects = dict.fromkeys(filter(None, (_subject(entry, known) for entry in entries)))
    text = _count(entries, "more ") + (f": {', '.join(subjects)}" if subjects else "")
    return _heading(like, text).clipped(_ROWS_OF_THE_REST[like.severity])


def _count(entries: Sequence[Entry], more: str = "") -> str:
    places = {place for entry in entries for place in entry.places if any(place)}
    count = counted(len(entries), f"{more}cause")
    return f"{count} in {counted(len(places), 'place')}" if places else count


def _subject(entry: Entry, known: set[str]) -> str:
    """What sets an entry apart: the first name in its cause that is not known, or its place."""
    wheel, file = entry.places[0]
    names = (name for name in _NAME.findall(_cause(entry)) if name not in known)
    return next(names, file.rpartition("/")[2] or wheel.partition("-")[0])


def _cause(entry: Entry) -> str:
    cause = entry.findings[0].cause
    return cause if cause and "_Z" not in cause else entry.text
