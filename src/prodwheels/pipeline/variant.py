"""One variant through every stage."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from prodwheels.pipeline import preflight
from prodwheels.pipeline.compile import compile_wheel
from prodwheels.pipeline.compiler_cache import counting_hits, set_up_cache
from prodwheels.pipeline.context import Context, emptied
from prodwheels.pipeline.proof import Finding, check_set, verify_features
from prodwheels.pipeline.providers import nvidia_wheels, rocm_wheels
from prodwheels.pipeline.stamps import digest, identities, tool_digest
from prodwheels.pipeline.workspace import copy_source, make_venv
from prodwheels.plan import Step
from prodwheels.repair import RepairOptions, repair_wheel
from prodwheels.scan import scan_wheel

_CUDA_RUNTIME = "libcudart.so*"
_VENDOR_PREFIXES = {"rocm": "rocm", "cuda": "nvidia-"}
_LOCAL_LABELS = {"rocm": ("rocm", "devrocm"), "cuda": ("cu",), "cpu": ("cpu",)}


def distribution(wheel: Path) -> str:
    return parse_wheel_filename(wheel.name)[0]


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

    def check_toolchain(self) -> list[preflight.Problem]:
        context, toolchain = self.context, self.context.variant.toolchain
        if context.options.clean:
            for step in context.variant.steps:
                shutil.rmtree(step.folder.root, ignore_errors=True)
        context.variant.folder.mkdir(parents=True, exist_ok=True)
        if toolchain:
            toolchain.make_links()
        self._add(self._given_wheels())
        return preflight.check_machine(context) + preflight.check_targets(context)

    def prepare(self, probe: bool) -> list[preflight.Problem]:
        """Everything short of compiling, and the problems that it shows."""
        problems: list[preflight.Problem] = []
        available = {*self.wheels, *(step.recipe.name for step in self.context.variant.steps)}
        for step in self.context.variant.steps:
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
        if toolchain is None or self._has_given_runtime():
            return []
        if toolchain.backend == "rocm":
            self._add(rocm_wheels(self.context, toolchain))
            return preflight.check_coverage(self.context, list(self.wheels.values()))
        nvidia_wheels(self.context, toolchain, [_CUDA_RUNTIME])
        return []

    def build(self) -> None:
        set_up_cache(self.context)
        for step in self.context.variant.steps:
            linked_against = list(self.wheels.values()) if step.recipe.depends else []
            with counting_hits(self.context, step) as counts:
                built = compile_wheel(
                    self.context, step, self._workspaces[step.recipe.name], linked_against
                )
            self.cache_counts += counts
            verify_features(self.context, step, built)
            self._add_nvidia_wheels(step, built)
            repaired = self._repair(step, built)
            self._add([repaired])
            self._by_recipe[step.recipe.name] = repaired
        self.findings = check_set(self.context, list(self.wheels.values()))

    def _add(self, wheels: Sequence[Path]) -> None:
        self.wheels |= {distribution(wheel): wheel for wheel in wheels}

    def _given_wheels(self) -> list[Path]:
        """Those of --with that are neither another vendor's nor about to be built again."""
        variant = self.context.variant
        rebuilt = {canonicalize_name(step.recipe.name) for step in variant.steps}
        return [
            wheel
            for wheel in self.context.options.providers
            if _vendor(wheel) in (None, variant.backend) and distribution(wheel) not in rebuilt
        ]

    def _has_given_runtime(self) -> bool:
        prefix = _VENDOR_PREFIXES[self.context.variant.backend]
        return any(distribution(wheel).startswith(prefix) for wheel in self._given_wheels())

    def _add_nvidia_wheels(self, step: Step, built: Path) -> None:
        toolchain = self.context.variant.toolchain
        if toolchain and toolchain.backend == "cuda" and not self._has_given_runtime():
            binaries = scan_wheel(built, deep=False).binaries
            needed = [name for binary in binaries for name in binary.elf.needed]
            self._add(nvidia_wheels(self.context, toolchain, [*needed, *step.dlopen]))

    def _repair(self, step: Step, built: Path) -> Path:
        context, toolchain = self.context, self.context.variant.toolchain
        providers = list(self.wheels.values())
        known = self.wheels | self._by_recipe
        pinned = [known[n] for n in (*step.recipe.depends, *step.recipe.pins) if n in known]
        options = RepairOptions(
            dlopen=step.dlopen,
            global_libraries=step.global_libraries,
            allow_external=(*step.allow_external, *context.options.allow_external),
            graft_from=toolchain.library_dirs if toolchain else (),
            local_version=Version(step.version).local,
            pins=tuple("{}=={}".format(*parse_wheel_filename(wheel.name)) for wheel in pinned),
        )

        def work() -> list[Path]:
            folder = emptied(step.folder.root / "repaired")
            return [repair_wheel(built, providers, folder, options, context.reporter.noted).wheel]

        inputs = digest(tool_digest(), identities([built, *providers]), options)
        return context.stage(
            step.folder.root, "repair", f"repair {step.recipe.name}", inputs, work
        )[0]


def _vendor(wheel: Path) -> str | None:
    name, version, *_ = parse_wheel_filename(wheel.name)
    for backend, prefix in _VENDOR_PREFIXES.items():
        if name.startswith(prefix):
            return backend
    for part in (version.local or "").split("."):
        for backend, labels in _LOCAL_LABELS.items():
            if part.startswith(labels):
                return backend
    return None
