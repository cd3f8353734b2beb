"""One variant through every stage."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from prodwheels.archive import WheelReader
from prodwheels.linkage import dependencies_first
from prodwheels.pipeline import preflight
from prodwheels.pipeline.compile import compile_wheel
from prodwheels.pipeline.compiler_cache import counting_hits, set_up_cache
from prodwheels.pipeline.context import Context, remade
from prodwheels.pipeline.given import distribution, given_wheels, runtime_of
from prodwheels.pipeline.proof import Finding, check_set, verify_features
from prodwheels.pipeline.providers import nvidia_wheels, rocm_wheels
from prodwheels.pipeline.stamps import Stamps, digest, identities, tool_digest
from prodwheels.pipeline.workspace import copy_source, make_venv
from prodwheels.plan import Step
from prodwheels.repair import RepairOptions, repair_wheel
from prodwheels.repair.metadata import requirements
from prodwheels.scan import scan_wheel

_CUDA_RUNTIME = "libcudart.so*"


@dataclass
class VariantBuild:
    context: Context
    # Every wheel of the set so far, by distribution name.
    wheels: dict[str, Path] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    cache_counts: Counter[str] = field(default_factory=Counter)
    # A recipe's name need not be its distribution's.
    _by_recipe: dict[str, Path] = field(default_factory=dict)
    _workspaces: dict[str, tuple[str, str]] = field(default_factory=dict)
    _has_given_runtime: bool = field(init=False)

    def __post_init__(self) -> None:
        variant = self.context.variant
        given = given_wheels(self.context.options.providers, variant)
        self._has_given_runtime = variant.backend in map(runtime_of, given)
        self._add(given)

    def clean(self) -> None:
        variant = self.context.variant
        Stamps(variant.folder).forget_all()
        for step in variant.steps:
            Stamps(step.folder.root).forget_all()  # First, since removing a tree takes a while.
            shutil.rmtree(step.folder.root, ignore_errors=True)

    def check_toolchain(self) -> list[preflight.Problem]:
        if toolchain := self.context.variant.toolchain:
            toolchain.make_links()
        return preflight.check_targets(self.context)

    def prepare(self, probe: bool) -> list[preflight.Problem]:
        """Everything short of compiling, and the problems that it shows."""
        problems: list[preflight.Problem] = []
        steps = self.context.variant.steps
        available = {*self.wheels, *(canonicalize_name(step.recipe.name) for step in steps)}
        for step in steps:
            venv = make_venv(self.context, step)
            source = copy_source(self.context, step)
            self._workspaces[step.recipe.name] = (venv, source)
            missing = preflight.check_files(step)
            problems += missing + preflight.check_dependencies(step, available)
            if probe and not missing:
                problems += preflight.check_features(self.context, step, source)
        return problems

    def gather_runtime(self) -> list[preflight.Problem]:
        """Before the long build, so that a broken SDK or an unreachable index shows at once."""
        toolchain = self.context.variant.toolchain
        if toolchain is None:
            return []
        if toolchain.backend == "cuda":
            if not self._has_given_runtime:
                nvidia_wheels(self.context, toolchain, [_CUDA_RUNTIME])
            return []
        if not self._has_given_runtime:
            self._add(rocm_wheels(self.context, toolchain))
        # Another given wheel may need one that is yet to be built.
        steps = self.context.variant.steps
        bases = {canonicalize_name(name) for step in steps for name in step.recipe.depends}
        ready = [wheel for name, wheel in self.wheels.items() if name in bases or runtime_of(wheel)]
        return preflight.check_coverage(self.context, ready)

    def build(self) -> None:
        set_up_cache(self.context)
        for step in self.context.variant.steps:
            linked_against = self._wheels_for(step) if step.recipe.depends else []
            with counting_hits(self.context, step) as counts:
                built = compile_wheel(
                    self.context, step, self._workspaces[step.recipe.name], linked_against
                )
            self.cache_counts += counts
            verify_features(self.context, step, built)
            self._add_nvidia_wheels(step, built)
            repaired = self._repair(step, built)
            self._add([repaired])
            self._by_recipe[canonicalize_name(step.recipe.name)] = repaired
        self.findings = check_set(self.context, list(self.wheels.values()))

    def _add(self, wheels: Sequence[Path]) -> None:
        self.wheels |= {distribution(wheel): wheel for wheel in wheels}

    def _wheels_for(self, step: Step) -> list[Path]:
        """The set so far, less what unrelated recipes built, whose changes must rebuild nothing."""
        unrelated = set(self._by_recipe.values()) - set(self._pinned_by(step))
        if unrelated:  # Or else no wheel need be opened.
            others = set(self.wheels.values()) - unrelated
            unrelated -= set(dependencies_first(others, self._required_by))
        return [wheel for wheel in self.wheels.values() if wheel not in unrelated]

    def _required_by(self, wheel: Path) -> list[Path]:
        with WheelReader(wheel) as reader:
            names = [canonicalize_name(found.name) for found in requirements(reader, ())]
        return [self.wheels[name] for name in names if name in self.wheels]

    def _pinned_by(self, step: Step) -> list[Path]:
        known = self.wheels | self._by_recipe
        names = map(canonicalize_name, (*step.recipe.depends, *step.recipe.pins))
        return [known[name] for name in names if name in known]

    def _add_nvidia_wheels(self, step: Step, built: Path) -> None:
        toolchain = self.context.variant.toolchain
        if toolchain and toolchain.backend == "cuda" and not self._has_given_runtime:
            binaries = scan_wheel(built, deep=False).binaries
            needed = [name for binary in binaries for name in binary.elf.needed]
            self._add(nvidia_wheels(self.context, toolchain, [*needed, *step.dlopen]))

    def _repair(self, step: Step, built: Path) -> Path:
        context, toolchain = self.context, self.context.variant.toolchain
        providers = list(self.wheels.values())
        pinned = self._pinned_by(step)
        options = RepairOptions(
            dlopen=step.dlopen,
            global_libraries=step.global_libraries,
            allow_external=(*step.allow_external, *context.options.allow_external),
            graft_from=toolchain.library_dirs if toolchain else (),
            local_version=Version(step.version).local,
            pins=tuple("{}=={}".format(*parse_wheel_filename(wheel.name)) for wheel in pinned),
        )

        def work() -> list[Path]:
            with remade(step.folder.root / "repaired") as folder:
                result = repair_wheel(built, providers, folder, options, context.reporter.noted)
            return [result.wheel]

        inputs = digest(tool_digest(), identities([built, *providers]), options)
        return context.stage(
            step.folder.root, "repair", f"repair {step.recipe.name}", inputs, work
        )[0]
