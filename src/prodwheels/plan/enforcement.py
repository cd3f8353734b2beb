"""The settings that make any project build the targets asked for."""

import os
from collections.abc import Mapping
from pathlib import Path

from prodwheels.plan.model import StepFolder
from prodwheels.recipe import Recipe, Situation
from prodwheels.toolchain import Toolchain
from prodwheels.vendors import all_vendors, vendor
from prodwheels.vendors.base import TargetSettings

ENFORCED_TARGETS = "PRODWHEELS_ENFORCED_TARGETS"
# The user's variables that may name the GPU compiler by its path.
_COMMANDS = ("CC", "CXX", "PYTORCH_NVCC", "CUDA_NVCC_EXECUTABLE")


def wrapped_prefix(recipe: Recipe, toolchain: Toolchain | None, folder: StepFolder) -> Path | None:
    """The folder that the build takes for the toolchain's prefix, if its targets are enforced.

    It is outside the step's folder, so that the toolchain's headers count as inputs.
    """
    if toolchain and recipe.enforce_targets and vendor(toolchain.backend).prefix_variables:
        return folder.root.parent / ".toolchains" / recipe.name
    return None


def wrapped_compiler(toolchain: Toolchain, wrapped: Path | None) -> Path:
    return wrapped / "bin" / toolchain.compiler.name if wrapped else toolchain.compiler


def target_settings(recipe: Recipe, situation: Situation) -> TargetSettings:
    """The variables that common build systems read, unless the recipe manages its own."""
    if not recipe.enforce_targets and _passes_targets(recipe):
        return TargetSettings({}, {})
    own = vendor(situation.backend)
    told = own.target_settings(situation.targets)
    # Many projects build for whichever toolkit they find on the machine.
    others = (one for one in all_vendors() if one is not own and recipe.enforce_targets)
    hiding = {name: value for one in others for name, value in one.hiding_cmake.items()}
    return told._replace(cmake={**hiding, **told.cmake})


def wrapper_env(
    toolchain: Toolchain, wrapped: Path, situation: Situation, user_env: Mapping[str, str]
) -> dict[str, str]:
    """The variables that lead a build to the wrappers."""
    compiler = wrapped_compiler(toolchain, wrapped)
    paths = vendor(toolchain.backend).prefix_variables
    env = {name: str(wrapped / path) for name, path in paths.items()}
    for name in _COMMANDS:
        words = user_env.get(name, "").split(" ")
        ours = [str(compiler) if os.path.basename(w) == compiler.name else w for w in words]
        if ours != words:
            env[name] = " ".join(ours)
    return env | {ENFORCED_TARGETS: " ".join(map(str, situation.targets))}


def wrapper_cmake(toolchain: Toolchain, wrapped: Path) -> dict[str, str]:
    values = {"PRODWHEELS_WRAPPED_PREFIX": str(wrapped)}
    if toolchain.llvm_bin:
        values["HIP_HIPCC_EXECUTABLE"] = str(wrapped_compiler(toolchain, wrapped))
    return values


def _passes_targets(recipe: Recipe) -> bool:
    texts = (
        text
        for rule in recipe.build
        for text in (*rule.env.values(), *rule.cmake.values(), *rule.config_settings)
    )
    return any("targets}" in text for text in texts)
