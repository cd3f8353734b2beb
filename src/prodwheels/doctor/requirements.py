"""Which installed distributions a module rests on, and where their versions disagree."""

import shlex
from dataclasses import dataclass, field

from prodwheels.environment.survey import Installed, Survey
from prodwheels.wheelset.findings import Finding
from prodwheels.wheelset.requirements import Dependency, walk_requirements


@dataclass
class Stack:
    distributions: list[Installed] = field(default_factory=list)  # The module's own comes first.
    problems: list[Finding] = field(default_factory=list)


def pip_install(survey: Survey, *arguments: str) -> str:
    return shlex.join((survey.executable, "-m", "pip", "install", *arguments))


def stack_of(module: str, survey: Survey) -> Stack:
    """The distribution that provides a module, and all that it requires."""
    problems: dict[Finding | None, None] = {}

    def find(owner: Installed, dependency: Dependency) -> Installed | None:
        found = survey.distributions.get(dependency.name)
        problems[_unmet(owner, dependency, found, survey)] = None
        return found

    roots = [(one, "") for one in survey.distributions.values() if one.provides(module)]
    steps = walk_requirements(roots, survey.dependencies_of, find)
    return Stack(list(dict.fromkeys(one for one, _ in steps)), list(filter(None, problems)))


def _unmet(
    owner: Installed, dependency: Dependency, found: Installed | None, survey: Survey
) -> Finding | None:
    needs = f"{owner.name} {owner.version} needs {dependency}"
    fix = pip_install(survey, str(dependency))
    if found is None:
        return Finding.general(
            "missing-requirement", "error", f"{needs}, which is not installed", fix
        )
    if not dependency.accepts(found.version):
        return Finding.general(
            "version-conflict", "error", f"{needs}, but {found.version} is installed", fix
        )
    return None
