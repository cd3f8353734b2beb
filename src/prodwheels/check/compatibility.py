"""Whether the wheels of a set can be installed together, and one version's wheels agree."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from packaging.version import Version

from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, listing
from prodwheels.wheelset.pythons import admitted_pythons, describe_pythons
from prodwheels.wheelset.requirements import dependencies_of, parse_requirements

_ByName = Mapping[str, Sequence[WheelReport]]


def check_compatibility(by_name: _ByName) -> Iterator[Finding]:
    told: set[frozenset[str]] = set()
    for wheel in (wheel for wheels in by_name.values() for wheel in wheels):
        for need in dependencies_of(wheel):
            accepted = [one for one in by_name.get(need.name, ()) if need.accepts(one.version)]
            if accepted and not need.is_optional and not _any_pair_fits([wheel], accepted):
                told.add(frozenset((wheel.name, need.name)))
                message = (
                    f"it is for {_platform(wheel)} and requires {need}, "
                    f"which the set has only for {listing(map(_platform, accepted))}"
                )
                fix = f"Add the {need.name} wheel for the same Python and platform."
                yield Finding("incompatible-wheels", "error", wheel.path.name, "", message, fix)
    yield from _strangers(by_name, told)


def _strangers(by_name: _ByName, told: set[frozenset[str]]) -> Iterator[Finding]:
    """Warn of unrelated wheels that cannot be installed together.

    Distributions that do not require each other may be in one folder by chance.
    """
    conflicts: dict[str, set[str]] = {name: set() for name in by_name}
    for one, other in combinations(by_name, 2):
        if {one, other} not in told and not _any_pair_fits(by_name[one], by_name[other]):
            conflicts[one].add(other)
            conflicts[other].add(one)
    # The odd one out is blamed, once.
    while any(conflicts.values()):
        name = max(conflicts, key=lambda name: len(conflicts[name]))
        others, wheel = sorted(conflicts.pop(name)), by_name[name][0]
        conflicts = {other: rest - {name} for other, rest in conflicts.items()}
        message = (
            f"it is for {_platform(wheel)}, so it cannot be installed with "
            f"{listing(by_name[other][0].path.name for other in others)}"
        )
        fix = "If they belong together, get them all for one Python and platform."
        yield Finding("incompatible-wheels", "warning", wheel.path.name, "", message, fix)


def _any_pair_fits(ours: Sequence[WheelReport], theirs: Sequence[WheelReport]) -> bool:
    return any(_fit(one, other) for one in ours for other in theirs)


def _fit(one: WheelReport, other: WheelReport) -> bool:
    first, second = (admitted_pythons(w.tags, w.requires_python) for w in (one, other))
    share_a_python = bool(first & second) or not (first and second)
    return share_a_python and one.variant.installs_beside(other.variant)


def _platform(wheel: WheelReport) -> str:
    pythons = describe_pythons(admitted_pythons(wheel.tags, wheel.requires_python))
    python = f"Python {pythons}" if pythons else min(tag.interpreter for tag in wheel.tags)
    platform = min(tag.platform for tag in wheel.tags)
    return python if platform == "any" else f"{python} on {platform}"


def check_even_requirements(by_name: _ByName) -> Iterator[Finding]:
    """Warn where one version's wheels differ in their requirements.

    uv and Poetry read one wheel's METADATA, and apply it to all wheels of that version.
    """
    for wheels in by_name.values():
        # A local label makes another version, which is locked by itself.
        releases: dict[Version, list[WheelReport]] = {}
        for wheel in wheels:
            if wheel.members:
                releases.setdefault(wheel.version, []).append(wheel)
        for release in releases.values():
            kinds = {frozenset(wheel.requires): wheel for wheel in release}
            for wheel in release if len(kinds) > 1 else ():
                yield from _lost_requirements(wheel, list(kinds.values()))


def _lost_requirements(wheel: WheelReport, siblings: Sequence[WheelReport]) -> Iterator[Finding]:
    """What `wheel` requires on its own platform, and a sibling's METADATA would not bring there."""
    own = _applying(wheel, wheel)
    for sibling in siblings:
        theirs = _applying(sibling, wheel)
        if lost := [text for key, text in own.items() if key not in theirs]:
            message = (
                f"{sibling.path.name} does not require {listing(lost)} as this wheel does, "
                "so a lock file made from that one leaves it out or picks another version"
            )
            fix = (
                "Give every wheel of a version the same Requires-Dist lines, with markers such as "
                "`; sys_platform == 'linux'`, or give each build its own local version."
            )
            yield Finding(
                "uneven-requirements", "warning", wheel.path.name, "", message, fix, cause=message
            )
            return


def _applying(source: WheelReport, on: WheelReport) -> dict[object, str]:
    """The requirements in the METADATA of `source` that apply where `on` is installed."""
    needs = parse_requirements(source.requires, on.variant.markers()).dependencies
    return {
        (need.name, need.wanted_extras, need.requirement.specifier, extra): str(need)
        for need in needs
        for extra in sorted(need.under)
    }
