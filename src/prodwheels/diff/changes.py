"""What one set gained and lost against another, the likeliest cause of a breakage first."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from prodwheels.diff.summary import Summary, WheelSummary
from prodwheels.manylinux import is_system_library

Kind = Literal["dependency", "feature", "target", "wheel", "library", "requirement", "file"]
Direction = Literal["gained", "lost", "changed"]

_NOTHING = WheelSummary(
    name="",
    version="",
    variant="",
    size=0,
    requires=(),
    features=(),
    libraries={},
    targets={},
    files={},
)


@dataclass(frozen=True)
class Change:
    kind: Kind
    change: Direction
    wheel: str  # The distribution, and its variant if it has several.
    name: str
    where: tuple[str, ...] = ()  # Who needs a dependency, or holds a target.
    size: int = 0  # Bytes gained by a file or a wheel; negative if lost.


@dataclass(frozen=True)
class Side:
    version: str
    size: int


@dataclass(frozen=True)
class Pair:
    wheel: str
    old: Side | None
    new: Side | None


@dataclass(frozen=True)
class Difference:
    changes: tuple[Change, ...]
    wheels: tuple[Pair, ...]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def compare(old: Summary, new: Summary) -> Difference:
    several = _with_variants(old) | _with_variants(new)
    before, after = _by_label(old, several), _by_label(new, several)
    needed_before, needed_after = _all_needed(old), _all_needed(new)
    ranked: list[tuple[tuple[object, ...], Change]] = []
    pairs = []
    for label in sorted(before | after):
        was, now = before.get(label, _NOTHING), after.get(label, _NOTHING)
        pairs.append(Pair(label, _side(was), _side(now)))
        ranked += _dependencies("gained", label, now, was, needed_before)
        ranked += _dependencies("lost", label, was, now, needed_after)
        ranked += (((), change) for change in _other_changes(label, was, now))
    ranked.sort(key=lambda item: (get_args(Kind).index(item[1].kind), item[0]))
    return Difference(tuple(change for _, change in ranked), tuple(pairs))


def _dependencies(
    direction: Direction, label: str, has: WheelSummary, lacks: WheelSummary, elsewhere: set[str]
) -> Iterator[tuple[tuple[object, ...], Change]]:
    """What `has` needs and `lacks` does not; `elsewhere` is all that the latter's set needs."""
    theirs: dict[str, set[str]] = {}
    for library in lacks.libraries.values():
        theirs.setdefault(_stem(library.name), set()).update(library.needed)
    users: dict[str, set[str]] = {}
    for library in has.libraries.values():
        for name in set(library.needed) - theirs.get(_stem(library.name), elsewhere):
            users.setdefault(name, set()).add(library.name)
    for name, libraries in users.items():
        # A library that is in both sets and changed its needs comes before the needs it brought.
        in_both = any(_stem(library) in theirs for library in libraries)
        rank = (direction, is_system_library(name), not in_both, name in elsewhere, name)
        yield rank, Change("dependency", direction, label, name, tuple(sorted(libraries)))


def _other_changes(label: str, was: WheelSummary, now: WheelSummary) -> Iterator[Change]:
    sides: tuple[tuple[Direction, WheelSummary, WheelSummary, int], ...] = (
        ("lost", was, now, -1),
        ("gained", now, was, 1),
    )
    for direction, has, lacks, sign in sides:
        for name in sorted(set(has.features) - set(lacks.features)):
            yield Change("feature", direction, label, name)
        for target, files in _targets_only_in(has, lacks).items():
            yield Change("target", direction, label, target, tuple(files))
        if lacks is _NOTHING:
            yield Change("wheel", direction, label, has.version, size=sign * has.size)
        for path in sorted(has.libraries.keys() - lacks.libraries.keys()):
            yield Change("library", direction, label, path, size=sign * _size(has, path))
        if _NOTHING in (has, lacks):
            continue
        for line in sorted(set(has.requires) - set(lacks.requires)):
            yield Change("requirement", direction, label, line)
        for path in sorted(has.files.keys() - lacks.files.keys()):
            yield Change("file", direction, label, path, size=sign * _size(has, path))
    for path in sorted(was.files.keys() & now.files.keys()):
        if was.files[path] != now.files[path]:
            yield Change("file", "changed", label, path, size=_size(now, path) - _size(was, path))


def _targets_only_in(has: WheelSummary, lacks: WheelSummary) -> Mapping[str, list[str]]:
    theirs: dict[str, set[str]] = {}
    for path, targets in lacks.targets.items():
        theirs.setdefault(_holder(path), set()).update(targets)
    found: dict[str, list[str]] = {}
    for path, targets in has.targets.items():
        for target in set(targets) - theirs.get(_holder(path), set()):
            found.setdefault(target, []).append(path)
    return dict(sorted(found.items()))


def _holder(path: str) -> str:
    folder, name = posixpath.split(path)
    return f"{folder}/{_stem(name)}"


def _stem(name: str) -> str:
    """A library's name without its version or Python tag, which do not make it another library."""
    return name.partition(".so")[0].partition(".cpython")[0]


def _size(wheel: WheelSummary, path: str) -> int:
    return wheel.files.get(path, (0, 0))[0]


def _side(wheel: WheelSummary) -> Side | None:
    return None if wheel is _NOTHING else Side(wheel.version, wheel.size)


def _all_needed(summary: Summary) -> set[str]:
    libraries = (library for wheel in summary.wheels for library in wheel.libraries.values())
    return {name for library in libraries for name in library.needed}


def _with_variants(summary: Summary) -> set[str]:
    return _repeated(wheel.name for wheel in summary.wheels)


def _by_label(summary: Summary, several: set[str]) -> dict[str, WheelSummary]:
    labels = [
        f"{wheel.name} {wheel.variant}".strip() if wheel.name in several else wheel.name
        for wheel in summary.wheels
    ]
    repeated = _repeated(labels)
    return {
        f"{label} {wheel.version}" if label in repeated else label: wheel
        for label, wheel in zip(labels, summary.wheels, strict=True)
    }


def _repeated(names: Iterable[str]) -> set[str]:
    return {name for name, count in Counter(names).items() if count > 1}
