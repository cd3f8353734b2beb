"""Which installed distributions a module rests on, and where their versions disagree."""

import shlex
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from prodwheels.doctor.model import Problem
from prodwheels.environment.survey import Installed, Survey


@dataclass
class Stack:
    distributions: list[Installed] = field(default_factory=list)  # The module's own comes first.
    problems: list[Problem] = field(default_factory=list)


def pip_install(survey: Survey, *arguments: str) -> str:
    return shlex.join((survey.executable, "-m", "pip", "install", *arguments))


def stack_of(module: str, survey: Survey) -> Stack:
    markers = {
        "python_full_version": survey.version,
        "python_version": ".".join(survey.version.split(".")[:2]),
    }
    stack, seen = Stack(), set[tuple[str, str]]()
    pending = [(one, "") for one in survey.distributions.values() if one.provides(module)]
    for installed, extra in pending:  # Grows as it goes.
        if (installed.name, extra) in seen:
            continue
        seen.add((installed.name, extra))
        if installed not in stack.distributions:
            stack.distributions.append(installed)
        for requirement in installed.requires:
            if requirement.marker and not requirement.marker.evaluate({**markers, "extra": extra}):
                continue
            found = survey.distributions.get(canonicalize_name(requirement.name))
            problem = _unmet(installed, requirement, found, survey)
            if problem and problem not in stack.problems:
                stack.problems.append(problem)
            if found:
                pending += [(found, name) for name in ("", *sorted(requirement.extras))]
    return stack


def _unmet(
    owner: Installed, requirement: Requirement, found: Installed | None, survey: Survey
) -> Problem | None:
    wanted = str(requirement).partition(";")[0].strip()
    needs, fix = f"{owner.name} {owner.version} needs {wanted}", pip_install(survey, wanted)
    if found is None:
        return Problem("missing-requirement", "error", f"{needs}, which is not installed", fix)
    if not requirement.specifier.contains(found.version, prereleases=True):
        return Problem(
            "version-conflict", "error", f"{needs}, but {found.version} is installed", fix
        )
    return None
