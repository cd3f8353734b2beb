"""The build tag that marks a thinned wheel and names its targets, as in `0_thin_sm90`.

A build tag, and not a local version: the version stays, so every pin on it still holds.
"""

import hashlib
import re
from collections.abc import Iterable

from packaging.utils import parse_wheel_filename

from prodwheels.errors import InputError
from prodwheels.gpus.picking import stands_for
from prodwheels.targets import Target, parse_targets
from prodwheels.wheelset.coverage import in_order
from prodwheels.wheelset.wheel import variant_of_file

_MARK = "_thin_"
_LONGEST = 100  # A file's name has 255 bytes at most.
# A build tag has only letters, digits, dots and underscores.
_SPELLINGS = (
    *(("sm_", "sm"), ("+PTX", ".ptx"), ("-generic", ".generic")),
    *((":xnack+", ".xnackon"), (":xnack-", ".xnackoff")),
    *((":sramecc+", ".srameccon"), (":sramecc-", ".srameccoff")),
    *(("9-4", "9.4"), ("10-1", "10.1"), ("10-3", "10.3")),
)


def build_tag(wheel: str) -> str:
    """The build tag in a wheel's file name, or "" if it has none."""
    parts = wheel.split("-")
    return parts[2] if len(parts) == 6 else ""


def thinned_name(wheel: str, targets: Iterable[Target]) -> str:
    """The file name of a wheel once it is thinned. Installers prefer it to the original's."""
    names = [str(target) for target in in_order(targets)]
    label = " ".join(names)
    for spelling, in_tag in _SPELLINGS:
        label = label.replace(spelling, in_tag)
    label = re.sub(r"[^A-Za-z0-9.]", "_", label)
    if len(label) > _LONGEST:
        label = f"{len(names)}targets.{hashlib.sha256(label.encode()).hexdigest()[:8]}"
    parts = wheel.split("-")
    return "-".join((*parts[:2], f"{build_tag(wheel) or 0}{_MARK}{label}", *parts[-3:]))


def thinned_targets(wheels: Iterable[str]) -> list[Target]:
    """The targets that all thinned wheels of each vendor, among these file names, are for."""
    lists = [targets for wheel in wheels if (targets := _targets_in(wheel))]
    return [
        target
        for target in in_order(target for targets in lists for target in targets)
        if all(target in one or all(t.backend != target.backend for t in one) for one in lists)
    ]


def thinned_away(wheel: str, targets: Iterable[Target]) -> list[Target]:
    """The targets that a wheel of this file name was thinned without.

    What is left may run on one of them, but nothing shows which of its kernels went.
    """
    named = _targets_in(wheel)
    kept = {gpu.base for target in named for gpu in stands_for(target)}
    backends = {target.backend for target in named}
    asked = (target for target in targets if target.backend in backends)
    return [one for one in asked if any(gpu.base not in kept for gpu in stands_for(one))]


def rivals(wheel: str, others: Iterable[str]) -> list[str]:
    """The file names that an installer cannot tell from this one by GPU, as one is thinned."""
    parts = wheel.split("-")
    return [
        other
        for other in others
        if (theirs := other.split("-"))[:2] == parts[:2]
        and theirs[-3:] == parts[-3:]
        and _label(other) != _label(wheel)
    ]


def serving_more(wheel: str, others: Iterable[str]) -> list[str]:
    """Its project's other file names that are whole, or for a GPU that it was thinned without."""
    if not _label(wheel):
        return []
    return [
        other
        for other in others
        if parse_wheel_filename(other)[0] == parse_wheel_filename(wheel)[0]
        and variant_of_file(other).fits(variant_of_file(wheel))
        and (not _label(other) or thinned_away(wheel, _targets_in(other)))
    ]


def _label(wheel: str) -> str:
    _, is_thinned, label = build_tag(wheel).rpartition(_MARK)
    return label if is_thinned else ""


def _targets_in(wheel: str) -> tuple[Target, ...]:
    label = _label(wheel).replace("_", " ")
    for spelling, in_tag in _SPELLINGS:
        label = label.replace(in_tag, spelling)
    try:
        return parse_targets(label) if label else ()
    except InputError:  # Too many to name, or someone else's tag.
        return ()
