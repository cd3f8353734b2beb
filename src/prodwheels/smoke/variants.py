"""Dividing a folder of wheels into the installs that users would make of it."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from prodwheels.archive import WheelReader
from prodwheels.scan import Contents, installed_path, scan_wheel
from prodwheels.targets import BACKENDS, Backend

_PROCESSOR = re.compile(r"gfx[0-9a-f]+(?![\w-])|sm_\d+")


@dataclass(frozen=True, eq=False)
class Wheel:
    path: Path  # The file; for a distribution that was found installed, its dist-info.
    name: str
    version: Version
    requires: tuple[Requirement, ...]
    packages: tuple[str, ...]  # What a user would import.


@dataclass
class Variant:
    wheels: dict[str, Wheel]  # By name, each before those that it requires.
    backend: Backend = "cpu"
    targets: set[str] = field(default_factory=set)  # That its code is compiled for.

    @property
    def top(self) -> Wheel:
        return next(iter(self.wheels.values()))

    @property
    def name(self) -> str:
        return f"{self.top.name} {self.top.version}"


def read_wheel(path: Path) -> Wheel:
    with WheelReader(path) as reader:
        reader.refuse_unsafe_members()
        requires = []
        for text in reader.metadata.get_all("Requires-Dist", []):
            try:
                requires.append(Requirement(str(text)))
            except InvalidRequirement:
                continue  # The installer will say so, in the words that users would see.
        packages = packages_in(installed_path(member.name) for member in reader.members)
        return Wheel(path, reader.name, reader.version, tuple(requires), packages)


def split_variants(wheels: Sequence[Wheel], tested: Collection[str], deep: bool) -> list[Variant]:
    """Each wheel is in at least one variant, with all that it requires from the set.

    Only the wheels that nothing requires, and those named in `tested`, are scanned: providers
    are large and hold code for more GPUs than were asked for. `deep` also finds the targets.
    """
    by_name: dict[str, list[Wheel]] = {}
    for wheel in wheels:
        by_name.setdefault(wheel.name, []).append(wheel)
    closures = {wheel: _closure(wheel, by_name) for wheel in wheels}
    variants: list[Variant] = []
    for wheel in sorted(wheels, key=lambda wheel: -len(closures[wheel])):
        if any(variant.wheels.get(wheel.name) is wheel for variant in variants):
            continue
        new = Variant(closures[wheel])
        _scan(new, [w for w in new.wheels.values() if w is wheel or w.name in tested], deep)
        affinities = [_affinity(variant, new) for variant in variants]
        if best := max(affinities, default=0):
            home = variants[affinities.index(best)]
            home.wheels |= new.wheels
            home.targets |= new.targets
            home.backend = new.backend if home.backend == "cpu" else home.backend
        else:
            variants.append(new)
    return variants


def _closure(top: Wheel, by_name: dict[str, list[Wheel]]) -> dict[str, Wheel]:
    """Extras are followed too: what they name is in the set, so it should be tested."""
    found, pending = {top.name: top}, [top]
    for wheel in pending:
        for requirement in wheel.requires:
            name = canonicalize_name(requirement.name)
            fitting = [
                candidate
                for candidate in by_name.get(name, ())
                if requirement.specifier.contains(candidate.version, prereleases=True)
            ]
            if fitting and name not in found:
                found[name] = max(fitting, key=_likeness(top))
                pending.append(found[name])
    return found


def _likeness(top: Wheel) -> Callable[[Wheel], tuple[bool, Version]]:
    return lambda wheel: (wheel.version.local == top.version.local, wheel.version)


def _affinity(old: Variant, new: Variant) -> int:
    """How well two groups go into one environment; 0 if they must not."""
    shared = old.wheels.keys() & new.wheels.keys()
    if any(old.wheels[name] is not new.wheels[name] for name in shared):
        return 0
    if old.backend == new.backend:
        return 1 + len(shared)
    return len(shared) if "cpu" in (old.backend, new.backend) else 0


def _scan(variant: Variant, wheels: Sequence[Wheel], deep: bool) -> None:
    reports = [scan_wheel(wheel.path, deep=deep) for wheel in wheels]
    backends = {backend for report in reports for backend in report.backends}
    variant.backend = min(backends, key=BACKENDS.index)
    variant.targets = targets_of(reports)


def targets_of(scans: Iterable[Contents]) -> set[str]:
    """The GPUs that the scanned binaries are compiled for."""
    code = {name for scan in scans for binary in scan.binaries for name in binary.code_objects}
    return {found[0] for name in code if (found := _PROCESSOR.match(name))}


def packages_in(members: Iterable[str]) -> tuple[str, ...]:
    """Top-level modules and packages, and the first packages below a namespace."""
    found = set()
    for member in members:
        *folders, file = member.split("/")
        module, _, suffix = file.partition(".")
        is_extension = suffix.endswith("so") and not (suffix == "so" and module.startswith("lib"))
        if module == "__init__" and (suffix == "py" or is_extension):
            found.add(tuple(folders))
        elif not folders and (suffix == "py" or is_extension):
            found.add((module,))
    outermost = [
        ".".join(parts)
        for parts in sorted(found)
        if parts
        and all(map(str.isidentifier, parts))
        and not any(parts[:length] in found for length in range(1, len(parts)))
    ]
    public = [name for name in outermost if not name.startswith("_") and name != "tests"]
    return tuple(public or outermost)
