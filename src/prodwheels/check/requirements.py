"""Whether pip, given this set, installs what each wheel and each extra promises."""

from collections.abc import Iterator, Mapping, Sequence

from packaging.version import InvalidVersion, Version

from prodwheels.check.install import Install
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, Severity, error_if, listing
from prodwheels.wheelset.requirements import Dependency, extras_of


def check_requirements(
    install: Install, whole_set: Mapping[str, Sequence[WheelReport]]
) -> Iterator[Finding]:
    # An extra of a third party's wheel that nobody asks for may be at odds with the set.
    asked = {step for wheel in install.wheels for step in _asked_through(install, wheel)}
    for wheel in install.wheels:
        for need in install.needs[wheel]:
            is_ours = _is_sibling(wheel, need)
            severity = error_if(is_ours or any((wheel, extra) in asked for extra in need.under))
            who = "it" if "" in need.under else f"its extra '{min(need.under)}'"
            candidates = whole_set.get(need.name, ())
            accepted = [other for other in candidates if need.accepts(other.version)]
            if candidates and not accepted:
                have = listing(other.version for other in candidates)
                message = f"{who} requires {need}, but the set has {need.name} {have}"
                yield _finding(severity, wheel, message, "Build the two together, or mend the pin.")
            elif accepted and not any(wheel.variant.installs_beside(o.variant) for o in accepted):
                message = (
                    f"{who} requires {need}, but the set has that only for another Python or "
                    f"architecture: {listing(other.path.name for other in accepted)}"
                )
                yield _finding(severity, wheel, message, f"Add a {need.name} that matches it.")
            elif is_ours and not candidates:
                message = f"{who} requires {need}, which is not in the set"
                fix = "Add that wheel: a release that lacks a part cannot be installed."
                yield _finding(severity, wheel, message, fix)
            elif accepted and (unknown := need.wanted_extras - extras_of(accepted[0])):
                message = f"{who} requires {need}, but {need.name} has no extra '{min(unknown)}'"
                fix = "Mend the name, or add the extra: pip only warns, and installs without it."
                yield _finding(severity, wheel, message, fix)


def _asked_through(install: Install, wheel: WheelReport) -> list[tuple[WheelReport, str]]:
    return install.requested(wheel, () if wheel in install.suppliers else None)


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


def _finding(severity: Severity, wheel: WheelReport, message: str, fix: str) -> Finding:
    return Finding("unresolved-requirement", severity, wheel.path.name, "", message, fix)
