"""What a wheel requires, as pip would read it on the Linux that the wheel is for."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeVar

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from prodwheels.wheelset.variant import Variant
from prodwheels.wheelset.wheel import Described

_T = TypeVar("_T")
_ABSURD_NUMBER = re.compile(r"\d{100}")  # It would parse, and fail in int() once compared.


@dataclass(frozen=True)
class Dependency:
    """A Requires-Dist line that can apply."""

    line: str
    requirement: Requirement
    name: str  # Normalised, as are the extras.
    wanted_extras: frozenset[str]
    under: frozenset[str]  # The extras that bring it in; "" if it is always needed.

    @property
    def is_optional(self) -> bool:
        return "" not in self.under

    def accepts(self, version: Version | str) -> bool:
        return self.requirement.specifier.contains(version, prereleases=True)

    def __str__(self) -> str:
        return str(self.requirement).partition(";")[0].strip()


class Requirements(NamedTuple):
    dependencies: tuple[Dependency, ...]
    invalid: tuple[str, ...]  # Lines that are not requirements at all.


def requirements_of(wheel: Described) -> Requirements:
    return _for_variant(wheel.requires, wheel.variant)


def dependencies_of(wheel: Described) -> tuple[Dependency, ...]:
    return requirements_of(wheel).dependencies


def extras_of(wheel: Described) -> frozenset[str]:
    return frozenset(map(canonicalize_name, wheel.extras))


def parse_requirements(lines: Iterable[str], markers: Mapping[str, str]) -> Requirements:
    """Read Requires-Dist lines. `markers` replace this interpreter's values."""
    dependencies, invalid = [], []
    for line in lines:
        try:
            if _ABSURD_NUMBER.search(line):
                raise ValueError(line)
            requirement = Requirement(" ".join(line.split()))
            under = frozenset(_extras_that_need(requirement, markers))
        except (ValueError, KeyError, RecursionError):
            invalid.append(line)
            continue
        if under:
            name = canonicalize_name(requirement.name)
            extras = frozenset(map(canonicalize_name, requirement.extras))
            dependencies.append(Dependency(line, requirement, name, extras, under))
    return Requirements(tuple(dependencies), tuple(invalid))


def python_markers(version: str) -> dict[str, str]:
    """The markers of a Python whose version is written as 3.11.7."""
    return {"python_full_version": version, "python_version": ".".join(version.split(".")[:2])}


def walk_requirements(
    roots: Iterable[tuple[_T, str]],
    dependencies: Callable[[_T], Iterable[Dependency]],
    find: Callable[[_T, Dependency], _T | None],
) -> list[tuple[_T, str]]:
    """Each distribution and extra that pip installs for `roots`, in the order met.

    The extra "" stands for the distribution itself. `find` gives what meets a dependency.
    """
    queue = list(dict.fromkeys(roots))
    seen = set(queue)
    for current, extra in queue:
        for dependency in dependencies(current):
            if extra in dependency.under and (found := find(current, dependency)) is not None:
                steps = [(found, name) for name in ("", *sorted(dependency.wanted_extras))]
                queue += [step for step in steps if step not in seen]
                seen.update(steps)
    return queue


@lru_cache(maxsize=1024)
def _for_variant(lines: tuple[str, ...], variant: Variant) -> Requirements:
    return parse_requirements(lines, variant.markers())


def _extras_that_need(requirement: Requirement, markers: Mapping[str, str]) -> Iterator[str]:
    marker = requirement.marker
    if marker is None or marker.evaluate({**markers, "extra": ""}):
        yield ""
        return
    for extra in re.findall(r'extra == "([^"]+)"', str(marker)):
        if marker.evaluate({**markers, "extra": extra}):
            yield canonicalize_name(extra)
