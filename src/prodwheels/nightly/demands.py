"""What a night must have, worked out from its configuration and never from the files found."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import parse_wheel_filename

from prodwheels.nightly.context import NightlyRun
from prodwheels.nightly.record import BuildRecord, Night, is_named_for
from prodwheels.recipe import Recipe
from prodwheels.scan import scan_wheel
from prodwheels.smoke import HOST, Install
from prodwheels.smoke.run import find_suites
from prodwheels.smoke.suite import suite_of
from prodwheels.smoke.variants import read_wheel, split_variants
from prodwheels.targets import NO_GPU, Backend, by_backend

Digests = Mapping[str, str]  # The SHA-256 of each wheel, by its file name.


def build_problems(tonight: NightlyRun, digests: Digests, past: Sequence[Night] = ()) -> list[str]:
    """Why these wheels are not every recipe, in every variant, built for this night."""
    records = tonight.build_records()
    if records:
        problems = list(_against_records(tonight, records, digests))
    else:
        problems = [*_built_elsewhere(tonight), *_of_past_nights(digests, past)] if digests else []
    return problems or ([] if digests else [f"there is no wheel in {tonight.wheels_dir}"])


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


def _wheels_of(tonight: NightlyRun, recipe: Recipe) -> dict[str, frozenset[str]]:
    """The recipe's wheels, each with the vendors that its version or its binaries tie it to."""
    names = suite_of(recipe).distributions
    if checkout := tonight.config.build.sources.get(recipe.name):
        source = recipe.source.model_copy(update={"path": str(tonight.path(checkout))})
        names |= suite_of(recipe.model_copy(update={"source": source})).distributions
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

    def unmet(self, installs: Sequence[Install]) -> list[str]:
        """What the merged results lack. After a failure the rest was not tried, and need not be."""
        install = next((i for i in installs if i.wheels == self.wheels), None)
        if install is None:
            return [f"{self.name} was never installed"]
        on_host = {check.name: check.status for check in install.checks if check.target == HOST}
        if any(on_host[n] == "failed" for n in on_host if n.startswith(("install/", "import/"))):
            return []
        tried = {check.name.partition("/")[0] for check in install.checks}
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
    return [
        RequiredTests(
            name=variant.name,
            wheels={w.path.name: digests[w.path.name] for w in variant.wheels.values()},
            installers=config.gate.installers,
            recipes=[suites[n].name for n in variant.wheels if n in suites and suites[n].paths],
            targets=[t.base for t in config.targets if t.is_gpu and t.backend == variant.backend],
        )
        for variant in split_variants(wheels, suites.keys(), deep=False)
    ]
