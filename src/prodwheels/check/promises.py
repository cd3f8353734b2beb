"""What the caller asks of a set beyond soundness: features, GPU vendors and sizes."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from prodwheels.check.install import Install
from prodwheels.scan import Rules, WheelReport
from prodwheels.targets import Target, by_backend
from prodwheels.vendors import vendor
from prodwheels.wheelset.findings import Finding, listing


def check_features(
    installs: Sequence[Install], require: Sequence[str], evidence: Rules
) -> Iterator[Finding]:
    """A variant is excused from a feature that its GPU vendor does not have, unless all are."""
    for feature in require:
        rules = evidence[feature]
        wheels = [wheel for install in installs for wheel in install.wheels]
        hosts = {
            wheel: binary.path
            for wheel in wheels
            for binary in wheel.binaries
            for rule in rules
            if fnmatchcase(binary.path.rpartition("/")[2], rule.library)
            and (not rule.backend or wheel.backends.intersection(rule.backend))
        }
        message = f"the binaries hold no evidence of {feature}"
        fix = "Search the build's log for where it was switched off, and build again."
        lacking = [
            wheel
            for install in installs
            if not any(feature in wheel.features for wheel in install.wheels)
            for wheel in install.wheels
            if wheel in hosts
        ]
        for wheel in lacking:
            yield Finding("missing-feature", "error", wheel.path.name, hosts[wheel], message, fix)
        if not lacking and not any(feature in wheel.features for wheel in wheels):
            message += f", which would be in {listing(rule.library for rule in rules)}"
            yield Finding("missing-feature", "error", _only(wheels), "", message, fix)


def check_vendors(
    wheels: Sequence[WheelReport], served: set[str], targets: Sequence[Target]
) -> Iterator[Finding]:
    for backend, asked in by_backend(targets).items():
        if vendor(backend).has_gpus and backend not in served:
            message = f"no wheel in the set has any code for {listing(asked)}"
            fix = "See whether the build found its GPU toolchain, or drop the target."
            yield Finding("missing-target", "error", _only(wheels), "", message, fix)


def check_budgets(wheels: Sequence[WheelReport], budgets: Mapping[str, int]) -> Iterator[Finding]:
    """A glob limits each wheel that it names, or else the files that it matches in each wheel."""
    for glob, limit in budgets.items():
        named = [w for w in wheels if fnmatchcase(w.name, glob) or fnmatchcase(w.path.name, glob)]
        matched = False
        for wheel in named or wheels:
            members = [m for m in wheel.members if named or fnmatchcase(m.name, glob)]
            size = wheel.size if named else sum(member.size for member in members)
            matched |= bool(members)
            if size > limit:
                largest = sorted(members, key=lambda member: -member.size)[:3]
                culprits = ", ".join(f"{member.name} ({member.size:,})" for member in largest)
                message = (
                    f"{'the wheel' if named else glob} takes {size:,} bytes, "
                    f"and its budget is {limit:,}; the largest files are {culprits}"
                )
                fix = "Leave out what should not be there, build for fewer targets, or allow more."
                yield Finding(
                    "size-budget", "error", wheel.path.name, largest[0].name, message, fix
                )
        if not matched:
            message = f"the budget for '{glob}' matches no wheel and no file, so it guards nothing"
            yield Finding("size-budget", "warning", "", "", message, "Fix the pattern, or drop it.")


def _only(wheels: Sequence[WheelReport]) -> str:
    return wheels[0].path.name if len(wheels) == 1 else ""
