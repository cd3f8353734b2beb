"""The withdrawn wheels that a page must not list.

For a pinned version, uv takes the file that fits best, even if that one is yanked and another not.
"""

from collections.abc import Iterable

from packaging.utils import parse_wheel_filename

from prodwheels.wheelset.wheel import variant_of_file


def in_the_way(withdrawn: Iterable[str], offered: Iterable[str]) -> set[str]:
    """The withdrawn files that uv may take in the place of an offered one."""
    releases: dict[object, list[str]] = {}
    for wheel in offered:
        releases.setdefault(parse_wheel_filename(wheel)[:2], []).append(wheel)
    return {
        wheel
        for wheel in withdrawn
        if any(_may_beat(wheel, one) for one in releases.get(parse_wheel_filename(wheel)[:2], ()))
    }


def _may_beat(wheel: str, other: str) -> bool:
    _, _, build, tags = parse_wheel_filename(wheel)
    _, _, other_build, other_tags = parse_wheel_filename(other)
    if tags == other_tags:
        return build > other_build
    return variant_of_file(wheel).installs_beside(variant_of_file(other))
