"""What a command found wrong, and how to fix it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]

_LISTED = 4
_LONGEST_SYMBOL = 120


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    wheel: str  # Its file name; empty if the finding is not about one wheel.
    file: str  # In the wheel; empty if the finding is not about one file.
    message: str
    fix: str
    # The message without its place, where one cause can show in many files: "libx.so.1 is in no
    # wheel of the set". Findings with one code, severity and cause are shown as one entry.
    cause: str = ""

    @classmethod
    def general(cls, code: str, severity: Severity, message: str, fix: str) -> "Finding":
        """A finding about a machine, an environment or a whole set."""
        return cls(code, severity, "", "", message, fix)

    @property
    def line(self) -> str:
        """The code, the place and the message, on one line."""
        return ": ".join(filter(None, (self.code, self.wheel, self.file, self.message)))


@dataclass(frozen=True)
class Entry:
    """One cause as a person reads it, with all the findings that tell of it."""

    findings: tuple[Finding, ...]
    text: str  # The cause, or a lone finding's message, with its symbols demangled.

    @property
    def code(self) -> str:
        return self.findings[0].code

    @property
    def severity(self) -> Severity:
        return self.findings[0].severity

    @property
    def places(self) -> list[tuple[str, str]]:
        """Each wheel and file, once."""
        return list(dict.fromkeys((finding.wheel, finding.file) for finding in self.findings))

    @property
    def where(self) -> str:
        """The one place, or how many there are."""
        return summarize_places(self.places)

    @property
    def fix(self) -> str:
        """The fix, which is the first place's where they differ."""
        first = self.findings[0]
        name = first.file.rpartition("/")[2] or first.wheel
        is_shared = all(finding.fix == first.fix for finding in self.findings)
        return first.fix if is_shared or not name else f"For {name}: {first.fix}"

    @property
    def line(self) -> str:
        """The code, the places and the cause, on one line."""
        return ": ".join(filter(None, (self.code, self.where, self.text)))


def group_findings(findings: Iterable[Finding]) -> list[Entry]:
    """One entry for each cause: errors before warnings, and then those with the most places."""
    from prodwheels.wheelset.demangle import demangled  # Only what prints findings pays for it.

    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in dict.fromkeys(findings):
        key = (finding.code, finding.severity, finding.cause or finding.message)
        groups.setdefault(key, []).append(finding)
    texts = (
        group[0].cause if _messages_differ(group) else group[0].message for group in groups.values()
    )
    entries = map(Entry, map(tuple, groups.values()), demangled(texts, _LONGEST_SYMBOL))
    return sorted(entries, key=lambda entry: (entry.severity != "error", -len(entry.places)))


def _messages_differ(findings: Sequence[Finding]) -> bool:
    return any(finding.message != findings[0].message for finding in findings)


def bulleted(findings: Iterable[Finding]) -> str:
    """Each cause with its fix, for an error's message."""
    return "\n".join(f"* {entry.line}\n  Fix: {entry.fix}" for entry in group_findings(findings))


def summarize_places(places: Sequence[tuple[str, str]]) -> str:
    """A wheel and a file in full, or several as "12 files in torch, such as libc10.so"."""
    if len(places) == 1:
        return ": ".join(filter(None, places[0]))
    wheels = list(dict.fromkeys(wheel for wheel, _ in places if wheel))
    names = listing((wheel.partition("-")[0] for wheel in wheels), 2)
    files = [file.rpartition("/")[2] for _, file in places if file]
    if not files:
        return f"{len(wheels)} wheels ({names})"
    count = f"{len(places)} {'files' if len(files) == len(places) else 'places'}"
    owners = names if len(wheels) <= 2 else f"{len(wheels)} wheels"
    return f"{count}{f' in {owners}' if owners else ''}, such as {files[0]}"


def error_if(condition: bool) -> Severity:
    return "error" if condition else "warning"


def listing(names: Iterable[object], limit: int = _LISTED) -> str:
    """The first few names, and how many more there are."""
    distinct = list(dict.fromkeys(map(str, names)))
    more = len(distinct) - limit
    return ", ".join(distinct) if more <= 1 else f"{', '.join(distinct[:limit])} and {more} more"
