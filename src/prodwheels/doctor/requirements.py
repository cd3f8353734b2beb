"""Which installed distributions a module rests on, and where their versions disagree."""

from dataclasses import dataclass, field

from prodwheels.doctor.commands import pip_install
from prodwheels.environment.survey import Installed, Survey
from prodwheels.wheelset.findings import Finding
from prodwheels.wheelset.requirements import Dependency, walk_requirements


@dataclass
class Stack:
    distributions: list[Installed] = field(default_factory=list)  # The module's own comes first.
    problems: list[Finding] = field(default_factory=list)
    own: list[Installed] = field(default_factory=list)  # Several, for a namespace package.
    conflicting: set[str] = field(default_factory=set)  # Installed at a version that is refused.


def stack_of(module: str, survey: Survey) -> Stack:
    """The distribution that provides a module, and all that it requires."""
    unmet: dict[str, list[tuple[Installed, Dependency]]] = {}

    def find(owner: Installed, dependency: Dependency) -> Installed | None:
        found = survey.distributions.get(dependency.name)
        if found is None or not dependency.accepts(found.version):
            unmet.setdefault(dependency.name, []).append((owner, dependency))
        return found

    own = [one for one in survey.distributions.values() if one.provides(module)]
    steps = walk_requirements([(one, "") for one in own], survey.dependencies_of, find)
    needs = [need for of_one in unmet.values() for need in of_one]
    # One command for all, so that pip finds versions which go together.
    wanted = dict.fromkeys(str(dependency) for _, dependency in needs)
    fix = pip_install(survey, [owner for owner, _ in needs], *wanted)
    problems = (_unmet(owner, dependency, survey, fix) for owner, dependency in needs)
    return Stack(
        distributions=list(dict.fromkeys(one for one, _ in steps)),
        problems=list(dict.fromkeys(problems)),
        own=own,
        conflicting=unmet.keys() & survey.distributions.keys(),
    )


def _unmet(owner: Installed, dependency: Dependency, survey: Survey, fix: str) -> Finding:
    needs = f"{owner.name} {owner.version} needs {dependency}"
    if found := survey.distributions.get(dependency.name):
        message = f"{needs}, but {found.version} is installed"
        return Finding.general("version-conflict", "error", message, fix)
    return Finding.general("missing-requirement", "error", f"{needs}, which is not installed", fix)
