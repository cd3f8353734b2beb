"""A wheel's Requires-Dist lines, as pip would read them on the Linux that the wheel is for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from prodwheels.scan import WheelReport

_ABSURD_NUMBER = re.compile(r"\d{100}")  # It would parse, and fail in int() once compared.
_LINUX = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}


@dataclass(frozen=True)
class Need:
    requirement: Requirement
    name: str  # Normalised, as are the extras.
    wanted_extras: frozenset[str]
    under: frozenset[str]  # The extras that bring it in; "" if it is always needed.

    def accepts(self, wheel: WheelReport) -> bool:
        return self.requirement.specifier.contains(wheel.version, prereleases=True)

    def __str__(self) -> str:
        return str(self.requirement).partition(";")[0].strip()


def read_needs(wheel: WheelReport) -> tuple[list[Need], list[str]]:
    """The requirements that can apply, and the lines that are not requirements at all."""
    needs, invalid, environment = [], [], _environment(wheel)
    for line in wheel.requires:
        try:
            if _ABSURD_NUMBER.search(line):
                raise ValueError(line)
            requirement = Requirement(line)
            under = frozenset(_extras_that_need(requirement, environment))
        except (ValueError, KeyError, RecursionError):
            invalid.append(line)
            continue
        if under:
            extras = frozenset(map(canonicalize_name, requirement.extras))
            needs.append(Need(requirement, canonicalize_name(requirement.name), extras, under))
    return needs, invalid


def extras_of(wheel: WheelReport) -> frozenset[str]:
    return frozenset(map(canonicalize_name, wheel.extras))


def _extras_that_need(requirement: Requirement, environment: dict[str, str]) -> Iterator[str]:
    marker = requirement.marker
    if marker is None or marker.evaluate({**environment, "extra": ""}):
        yield ""
        return
    for extra in re.findall(r'extra == "([^"]+)"', str(marker)):
        if marker.evaluate({**environment, "extra": extra}):
            yield canonicalize_name(extra)


def _environment(wheel: WheelReport) -> dict[str, str]:
    environment, variant = dict(_LINUX), wheel.variant
    if architecture := min(variant.architectures, default=""):
        environment["platform_machine"] = architecture
    if match := re.match(r"cp3(\d+)", min(variant.pythons, default="")):
        environment["python_version"] = f"3.{match[1]}"
        environment["python_full_version"] = f"3.{match[1]}.0"
    return environment
