"""What a night must have, worked out from its configuration and never from the files found."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

from prodwheels.interpreters import Interpreter
from prodwheels.manylinux import parse_plat, parse_tag
from prodwheels.nightly.context import NightlyRun
from prodwheels.nightly.record import BuildRecord, Night, is_named_for
from prodwheels.recipe import Recipe
from prodwheels.scan import scan_wheel
from prodwheels.smoke import HOST, Install
from prodwheels.smoke.run import find_suites, install_name
from prodwheels.smoke.suite import suite_of
from prodwheels.smoke.variants import for_python, read_wheel, split_variants
from prodwheels.targets import NO_GPU, Backend, by_backend
from prodwheels.wheelset.pythons import admitted_pythons, python_of

Digests = Mapping[str, str]  # The SHA-256 of each wheel, by its file name.


def build_problems(tonight: NightlyRun, digests: Digests, past: Sequence[Night] = ()) -> list[str]:
    """Why these wheels are not every recipe, for every vendor and Python, built for this night."""
    records = tonight.build_records()
    if records:
        problems = list(_against_records(tonight, records, digests))
    else:
        problems = [*_built_elsewhere(tonight), *_of_past_nights(digests, past)] if digests else []
    problems += (*_for_other_pythons(tonight, digests), *_too_new(tonight, digests))
    return problems or ([] if digests else [f"there is no wheel in {tonight.wheels_dir}"])


def installs_on(python: Interpreter, tags: frozenset[Tag]) -> bool:
    """Whether a Python takes a wheel, on a machine that suits it. It need not be installed here."""
    return python_of(python) in admitted_pythons(tags)


def _lacking_pythons(
    tonight: NightlyRun, backend: Backend, wheels: Collection[str]
) -> Iterator[str]:
    """Each distribution of a vendor's set must have a wheel for each Python that is configured."""
    parsed = [parse_wheel_filename(wheel) for wheel in wheels]
    for python in tonight.interpreters(needed=False) if tonight.pythons else ():
        served = {name for name, _, _, tags in parsed if installs_on(python, tags)}
        for name in sorted({name for name, *_ in parsed} - served):
            yield f"the set has no {backend} wheel of {name} for Python {python.version}"


def _for_other_pythons(tonight: NightlyRun, wheels: Collection[str]) -> Iterator[str]:
    """A wheel that none of the night's Pythons installs would be published with no test at all."""
    pythons = tonight.interpreters(needed=False)
    versions = ", ".join(python.version for python in pythons)
    for wheel in wheels:
        if not any(installs_on(python, parse_wheel_filename(wheel)[3]) for python in pythons):
            yield f"{wheel} is for none of `pythons` ({versions}), so it cannot be tested"


def _too_new(tonight: NightlyRun, wheels: Collection[str]) -> Iterator[str]:
    if not (tonight.plat and (newest := parse_plat(tonight.plat).glibc)):
        return
    for wheel in wheels:
        platforms = {tag.platform for tag in parse_wheel_filename(wheel)[3]}
        promised = [glibc for glibc, _ in map(parse_tag, platforms) if glibc]
        if "any" not in platforms and not any(glibc <= newest for glibc in promised):
            yield f"{wheel} does not install on {tonight.plat}, as `plat` demands"


def _recipes_for(tonight: NightlyRun, backend: Backend) -> list[Recipe]:
    return [recipe for recipe in tonight.loaded_recipes() if backend in recipe.backends]


def _against_records(
    tonight: NightlyRun, records: Mapping[Backend, BuildRecord], digests: Digests
) -> Iterator[str]:
    accounted_for: set[str] = set()
    for backend, targets in by_backend(tonight.config.targets).items():
        record = records.get(backend)
        if record is None:
            yield f"the {backend} variant was not built: run --step build --backend {backend}"
            continue
        accounted_for.update(record.wheels)
        if record.error:
            yield record.error
            continue
        for wheel in record.wheels:
            if wheel not in digests:
                yield f"{wheel} was built, but is not in {tonight.wheels_dir}"
            elif record.digests.get(wheel, digests[wheel]) != digests[wheel]:
                yield f"{wheel} has changed since it was built"
        if not record.is_of(tonight.name):
            yield f"the {backend} variant was built for another night, not for {tonight.name}"
        elif record.night is None:  # Format 1 does not say what was asked for.
            yield from _lacking(tonight, backend)
        else:
            yield from _lacking_pythons(tonight, backend, record.wheels)
            if set(record.targets) != set(map(str, targets)):
                yield f"the {backend} variant was built for {', '.join(record.targets)} instead"
            wanted = {recipe.name for recipe in _recipes_for(tonight, backend)}
            for name in sorted(wanted - set(record.recipes)):
                yield f"the {backend} variant was built without the recipe {name}"
            for name in sorted(set(record.recipes) - wanted):
                yield f"the {backend} variant was built with {name}, which is not among `recipes`"
    for wheel in sorted(digests.keys() - accounted_for):
        yield f"{wheel} is from none of tonight's builds: remove it from {tonight.wheels_dir}"


def _built_elsewhere(tonight: NightlyRun) -> Iterator[str]:
    backends = by_backend(tonight.config.targets)
    for backend in backends:
        yield from _lacking(tonight, backend)
    for recipe in tonight.loaded_recipes():
        for wheel, vendors in _wheels_of(tonight, recipe).items():
            if vendors and vendors.isdisjoint(backends):
                yield f"{wheel} is for {', '.join(sorted(vendors))}, which is not among `targets`"


def _lacking(tonight: NightlyRun, backend: Backend) -> Iterator[str]:
    for recipe in _recipes_for(tonight, backend):
        wheels = _wheels_of(tonight, recipe)
        found = [wheel for wheel, vendors in wheels.items() if backend in vendors]
        if not found and (backend == NO_GPU or not recipe.kernels):
            found = [wheel for wheel, vendors in wheels.items() if not vendors]
        if not found:
            yield f"the set has no wheel for {backend} of the recipe {recipe.name}"
        elif len({parse_wheel_filename(wheel)[:2] for wheel in found}) > 1:
            yield f"the set has several versions of {recipe.name} for {backend}: {', '.join(found)}"
        yield from _lacking_pythons(tonight, backend, found)


def _wheels_of(tonight: NightlyRun, recipe: Recipe) -> dict[str, frozenset[str]]:
    """The recipe's wheels, each with the vendors that its version or its binaries tie it to."""
    names = suite_of(recipe, tonight.smoke_options().checkouts.get(recipe.name)).distributions
    wheels = (wheel for wheel in tonight.wheels() if read_wheel(wheel).name in names)
    return {wheel.name: scan_wheel(wheel, deep=False).variant.backends for wheel in wheels}


def _of_past_nights(digests: Digests, past: Sequence[Night]) -> Iterator[str]:
    for night in past:
        for wheel in sorted(digests.keys() & night.wheels.keys()):
            if is_named_for(wheel, night.name):
                yield f"{wheel} was built for night {night.name}"


@dataclass(frozen=True)
class RequiredTests:
    """One group of wheels that is installed together, and what must have been tried on it."""

    name: str
    wheels: Digests
    installers: Sequence[str]
    recipes: Sequence[str]  # Those with checks of their own.
    targets: Sequence[str]
    python: str = ""
    commands: Sequence[str] = ()  # The checks that run the projects' own commands.

    def is_about(self, install: Install) -> bool:
        return (install.wheels, install.python) == (self.wheels, self.python)

    def unmet(self, installs: Sequence[Install]) -> list[str]:
        """What the merged results lack. After a failure the rest was not tried, and need not be."""
        install = next(filter(self.is_about, installs), None)
        if install is None:
            return [f"{self.name} was never installed"]
        on_host = {check.name: check.status for check in install.checks if check.target == HOST}
        if any(on_host[n] == "failed" for n in on_host if n.startswith(("install/", "import/"))):
            return []
        names = (check.name for check in install.checks if check.name not in self.commands)
        tried = {name.partition("/")[0] for name in names}
        return [
            *(
                f"{self.name} was not installed with {installer}"
                for installer in self.installers
                if f"install/{installer}" not in on_host
            ),
            *(
                f"{self.name}: the checks of the recipe {recipe} did not run"
                for recipe in self.recipes
                if recipe not in tried
            ),
            *(f"{self.name}: {name} did not run" for name in self.commands if name not in on_host),
            *(
                f"{self.name} has no result for {target}"
                for target in self.targets
                if target not in install.targets
            ),
        ]


def required_tests(tonight: NightlyRun, digests: Digests) -> list[RequiredTests]:
    config = tonight.config
    wheels = [read_wheel(wheel) for wheel in tonight.wheels()]
    suites = find_suites(wheels, tonight.smoke_options())
    pythons = tonight.interpreters(needed=False)
    return [
        RequiredTests(
            name=install_name(variant.name, python, among=pythons),
            wheels={w.path.name: digests[w.path.name] for w in variant.wheels.values()},
            installers=config.gate.installers,
            recipes=[suites[n].name for n in variant.wheels if n in suites and suites[n].paths],
            targets=[t.base for t in config.targets if t.is_gpu and t.backend == variant.backend],
            python=python.version,
            commands=[
                s.command_check for n, s in suites.items() if n in variant.wheels and s.command
            ],
        )
        for python in pythons
        for variant in split_variants(
            for_python(wheels, partial(installs_on, python)), suites.keys(), deep=False
        )
    ]


def with_python(tonight: NightlyRun, installs: Sequence[Install]) -> tuple[Install, ...]:
    """Take results for the night's one Python if they name none, or the configuration does not."""
    first, *others = tonight.interpreters(needed=False)
    return tuple(
        install
        if others or (install.python and tonight.pythons)
        else install.model_copy(update={"python": first.version})
        for install in installs
    )
