"""The optional parts of a step: those that it must have, and those that its GPUs may lack."""

from collections.abc import Mapping

from prodwheels.parts import Part
from prodwheels.plan.model import FeaturePlan
from prodwheels.recipe import Recipe
from prodwheels.targets import Target

ByPart = dict[str, tuple[Target, ...]]


def required_parts(parts: list[Part], features: Mapping[str, FeaturePlan]) -> ByPart:
    """The optional parts that must serve some targets all the same.

    A part is essential for a feature's targets if the user asked for it, or we compile it.
    """
    return {
        part.name: feature.targets
        for part in parts
        if (feature := features.get(part.feature)) and (feature.asked or part.kernels)
    }


def expected_absences(
    parts: list[Part],
    recipe: Recipe,
    features: Mapping[str, FeaturePlan],
    targets: tuple[Target, ...],
) -> tuple[str, ...]:
    """What the targets usually lack. The SDK at hand may differ, and the preflight reads that."""
    absences = []
    for part in parts:
        feature = features.get(part.feature)
        is_linked = any(part.names(f"lib{name}.so") for name in recipe.uses_libraries)
        lacking = [
            target
            for target in targets
            if target.backend == part.backend
            and (is_linked or part.name in recipe.parts)
            and not (part.is_meant_for(target.base) and (not feature or target in feature.targets))
        ]
        # A feature that is off for every target has its own line in the plan.
        if lacking and (not feature or feature.enabled):
            absences.append(part.absence(lacking))
    return tuple(absences)
