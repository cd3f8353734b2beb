"""Proving that a variant's wheels hold what the plan promised."""

from collections.abc import Sequence
from pathlib import Path

from prodwheels.check import Demands, check_wheels
from prodwheels.errors import ProdwheelsError
from prodwheels.parts import bundled_parts
from prodwheels.pipeline.context import Context
from prodwheels.pipeline.stamps import Stamps, digest, identities, tool_digest
from prodwheels.plan import Step
from prodwheels.scan import scan_wheel
from prodwheels.vendors import vendor
from prodwheels.wheelset.coverage import serves
from prodwheels.wheelset.findings import Finding, bulleted


def verify_features(context: Context, step: Step, wheel: Path) -> None:
    """Fail if upstream dropped a feature, or the GPU code itself, without failing the build."""
    promised = {
        name: step.recipe.features[name].evidence
        for name, feature in step.features.items()
        if feature.enabled
    }

    def work() -> list[Path]:
        report = scan_wheel(wheel, evidence=promised)
        dropped = [f"the feature {name}" for name in promised if name not in report.features]
        code = {name for binary in report.binaries for name in binary.code_objects}
        if step.recipe.kernels and vendor(context.variant.backend).has_gpus:
            dropped += [f"code for {t}" for t in step.targets if not serves(code, t)]
        if dropped:
            raise ProdwheelsError(
                f"{step.recipe.name} built without an error, but {wheel.name} does not hold "
                f"{' or '.join(dropped)}",
                f"Its build turned that off by itself; the reason is in {step.folder.log}. "
                f"`prodwheels inspect {wheel}` shows what the wheel does hold.",
            )
        return []

    inputs = digest(tool_digest(), identities([wheel]), promised, step.targets)
    context.stage(step.folder.root, "evidence", f"{step.recipe.name} evidence", inputs, work)


def findings_of(
    context: Context, what: str, wheels: Sequence[Path], will_use: Sequence[str] | None = None
) -> list[Finding]:
    """Check wheels against the plan. `will_use` stands for packages that are yet to be built."""
    variant = context.variant
    external = [name for step in variant.steps for name in step.allow_external]
    external += context.options.allow_external
    waive = [*(text for step in variant.steps for text in step.waive), *context.options.waive]
    targets = [target for target in variant.targets if target.is_gpu]
    own_parts = [part for step in variant.steps for part in step.recipe.optional_parts()]
    demands = Demands(
        strict=True,
        parts=tuple(dict.fromkeys((*own_parts, *context.options.parts, *bundled_parts()))),
        required_parts={n: t for step in variant.steps for n, t in step.required_parts.items()},
        will_use=will_use,
        gpu_code=any(step.recipe.kernels for step in variant.steps),
    )
    stamps = Stamps(variant.folder)
    inputs = digest(tool_digest(), identities(wheels), targets, external, waive, demands)
    if stamps.is_current(what, inputs):
        context.skipped(what)
    else:
        with context.timed(what):
            report = check_wheels(
                wheels, targets=targets, allow_external=external, waive=waive, demands=demands
            )
        stamps.record(what, inputs, result=report.to_json()["findings"])
    return [Finding(**fields) for fields in stamps.result(what)]


def check_set(context: Context, wheels: Sequence[Path]) -> list[Finding]:
    """The warnings of `check` on the whole set. An error stops the build."""
    variant, findings = context.variant, findings_of(context, "check", wheels)
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise ProdwheelsError(
            f"the {variant.backend} wheels fail `check`, so none was delivered:\n"
            f"{bulleted(errors)}",
            f"They are under {variant.folder}. Fix the cause and run the build again.",
        )
    return findings
