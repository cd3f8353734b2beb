"""Whether pip, given this set, installs what each wheel and each extra promises."""

from collections.abc import Iterator, Mapping, Sequence

from packaging.version import InvalidVersion, Version

from prodwheels.check.install import Install
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, listing
from prodwheels.wheelset.requirements import Dependency, extras_of


def check_requirements(
    install: Install, whole_set: Mapping[str, Sequence[WheelReport]]
) -> Iterator[Finding]:
    asked = {step for wheel in install.wheels for step in _asked_through(install, wheel)}
    for wheel in install.wheels:
        for need in install.needs[wheel]:
            is_ours = _is_sibling(wheel, need)
            candidates = whole_set.get(need.name, ())
            if not (fault := _fault(wheel, need, candidates, is_ours)):
                continue
            who = "it" if "" in need.under else f"its extra '{min(need.under)}'"
            message, fix = f"{who} requires {need}, {fault[0]}", fault[1]
            is_asked = any((wheel, extra) in asked for extra in need.under)
            if is_asked or (is_ours and (install.strict or _is_here_for(install, need))):
                yield Finding("unresolved-requirement", "error", wheel.path.name, "", message, fix)
            elif is_ours or install.strict or not _is_a_matter_of_version(need, candidates):
                cause = (
                    f"extras of {wheel.name} do not resolve, which matters if they are asked for"
                )
                message += "; that matters only if the extra is asked for"
                yield Finding(
                    "unresolved-requirement", "warning", wheel.path.name, "", message, fix, cause
                )


def _fault(
    wheel: WheelReport, need: Dependency, candidates: Sequence[WheelReport], is_ours: bool
) -> tuple[str, str] | None:
    """What keeps the set from meeting a requirement, and the fix."""
    accepted = [other for other in candidates if need.accepts(other.version)]
    if _is_a_matter_of_version(need, candidates):
        have = listing(other.version for other in candidates)
        return f"but the set has {need.name} {have}", "Build the two together, or fix the pin."
    fits = any(wheel.variant.installs_beside(other.variant) for other in accepted)
    if accepted and not fits and need.is_optional:  # Otherwise it is `incompatible-wheels`.
        others = listing(other.path.name for other in accepted)
        fault = f"but the set has that only for another Python or architecture: {others}"
        return fault, f"Add a {need.name} that matches it."
    if is_ours and not candidates:
        fix = "Add that wheel: a release that lacks a part cannot be installed."
        return "which is not in the set", fix
    if accepted and (unknown := need.wanted_extras - extras_of(accepted[0])):
        fix = "Fix the name, or add the extra: pip only warns, and installs without it."
        return f"but {need.name} has no extra '{min(unknown)}'", fix
    return None


def _is_a_matter_of_version(need: Dependency, candidates: Sequence[WheelReport]) -> bool:
    return bool(candidates) and not any(need.accepts(other.version) for other in candidates)


def _asked_through(install: Install, wheel: WheelReport) -> list[tuple[WheelReport, str]]:
    """The wheels and extras that installing a wheel asks for.

    Only a strict check asks for every extra, and not for those of a third party's supplier.
    """
    every = install.strict and wheel not in install.suppliers
    return install.requested(wheel, None if every else ())


def _is_here_for(install: Install, need: Dependency) -> bool:
    """Whether a wheel of that name is in the set, and no requirement explains why."""
    found = install.named.get(need.name)
    others = (one for needs in install.needs.values() for one in needs if one.name == need.name)
    return found is not None and not any(other.accepts(found.version) for other in others)


def _is_sibling(wheel: WheelReport, need: Dependency) -> bool:
    """A pin on the wheel's own version, or on a local one, names a part of the same release."""
    for specifier in need.requirement.specifier:
        try:
            pinned = Version(specifier.version)
        except InvalidVersion:
            continue
        same_family = need.name.partition("-")[0] == wheel.name.partition("-")[0]
        same_version = pinned.public == wheel.version.public
        if specifier.operator in ("==", "===") and (
            pinned.local or (same_version and (same_family or wheel.name in need.name))
        ):
            return True
    return False
