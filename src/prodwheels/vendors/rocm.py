"""AMD's GPUs, with ROCm."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from prodwheels import resources
from prodwheels.binary import HIP_SECTION
from prodwheels.errors import InputError, suggest
from prodwheels.gpus.amd import Gfx
from prodwheels.gpus.catalogue import GENERIC_GFX, GFX_FAMILIES, GFX_FEATURES, KNOWN_GFX
from prodwheels.gpus.target import Target
from prodwheels.vendors.base import TargetSettings, Vendor, query

if TYPE_CHECKING:
    from pathlib import Path

    from prodwheels.toolchain import Toolchain

_FAMILIES = {name.lower(): members for name, members in GFX_FAMILIES.items()}
# gfx94X alone means the whole family.
_FAMILIES |= {
    name.removesuffix("-all"): members for name, members in _FAMILIES.items() if "x-all" in name
}
_TENSILE_USERS = ("librocblas", "libhipblaslt", "libhipsparselt")
_PREFIX_VARIABLES = {
    **dict.fromkeys(("ROCM_PATH", "ROCM_HOME", "HIP_PATH"), ""),
    "HIPCC": "bin/hipcc",
    "HIPCXX": "llvm/bin/clang++",
}
_HIDING_CMAKE = {
    "CMAKE_DISABLE_FIND_PACKAGE_hip": "ON",
    "CMAKE_DISABLE_FIND_PACKAGE_HIP": "ON",
    "CMAKE_HIP_COMPILER": "NOTFOUND",  # The answer of check_language.
}
_FORCED = "ROCM_BOOTSTRAP_FORCE_GFX_ARCH"
# Not rocm-bootstrap: it raises on a new GPU, and on one that a container may not read.
_ASK_THE_RUNTIME = """
import sys
sys.path.insert(0, sys.argv[1])
from rocm_sdk import _gpus
print(*getattr(_gpus, sys.argv[2])())
"""


class Rocm(Vendor):
    name = "rocm"
    publisher = "AMD"
    rank = 10
    label_pattern = r".*rocm.*"
    runtime_libraries = ("libamdhip64", "libhsa-runtime64")
    tool_libraries = ("libamd_comgr", "libhiprtc", "librocprofiler", "libroctracer")
    variable_prefixes = ("ROCM_", "ROCR_", "HIP_", "HSA_")
    runtime_module = "rocm_sdk"
    init_file = "_rocm_init.py"
    runtime_wheel_pattern = r"rocm(-sdk-.+|-profiler|-bootstrap)?"
    release_wheel_pattern = r"rocm(-sdk-.+)?"
    wheel_prefixes = ("rocm", "amd-")
    code_section = HIP_SECTION
    code_format = "offload-bundle"
    elf_machine = "amdgpu"
    gpu_name_pattern = r"(?<![a-z0-9])gfx(?:\d+(?:-\d)?-generic|\d[\da-fx]{2,3})(?![a-z0-9])"
    library_pattern = (
        r"lib(MIOpen|rccl|(hip|roc)(alution|blas|fft|rand|shmem|solver|sparse|tensor))"
    )
    runtime_is_repacked = True
    converts_source = True
    prefix_variables = _PREFIX_VARIABLES
    hiding_cmake = _HIDING_CMAKE

    def parse(self, word: str) -> list[Target] | None:
        name, *features = word.lower().removesuffix("+ptx").split(":")
        if name not in _FAMILIES and name not in KNOWN_GFX:
            return None
        if word.lower().endswith("+ptx"):
            raise InputError(f"{word}: +PTX is for NVIDIA targets only", "Remove +PTX.")
        processors = _FAMILIES.get(name, (name,))
        return [Gfx(processor, _features(word, processor, features)) for processor in processors]

    def target_names(self) -> frozenset[str]:
        return KNOWN_GFX

    def suggestions(self) -> tuple[Sequence[str], Sequence[str]]:
        # Only GPUs that some family has are worth suggesting; the rest are long out of use.
        current = sorted({member for members in GFX_FAMILIES.values() for member in members})
        return current, [*GENERIC_GFX, *GFX_FAMILIES]

    def reconcile(self, targets: Sequence[Target]) -> Sequence[Target]:
        """Refuse one processor listed both with a feature and without it, as clang does."""
        first_seen: dict[str, Gfx] = {}
        for target in (target for target in targets if isinstance(target, Gfx)):
            other = first_seen.setdefault(target.processor, target)
            if [f[:-1] for f in other.features] != [f[:-1] for f in target.features]:
                raise InputError(
                    f"{other} and {target} cannot be compiled together",
                    f"Name the same features on both, or list {target.processor} alone: "
                    "it runs with any setting.",
                )
        return targets

    def label(self, version: str) -> str:
        return f"devrocm{version}" if "dev" in version else f"rocm{version}"

    def owns_code(self, code: str) -> bool:
        return code.startswith(("gfx", "amd"))

    def target_of(self, code: str) -> Target | None:
        processor = code.partition(":")[0]
        is_shared = processor.endswith(("-generic", "x"))
        return Gfx(processor) if code.startswith("gfx") and not is_shared else None

    def is_machine_code(self, code: str) -> bool:
        return code.startswith("gfx")

    def kernel_data_mark(self, file_name: str) -> str:
        return "TensileLibrary" if file_name.startswith(_TENSILE_USERS) else ""

    def find_toolchain(
        self, prefix: Path | None, python: Path, env: Mapping[str, str], work_dir: Path
    ) -> Toolchain:
        from prodwheels.toolchain import find_rocm

        return find_rocm(prefix, python, env)

    def target_settings(self, targets: Sequence[Target]) -> TargetSettings:
        names = [str(target) for target in targets]
        cmake = dict.fromkeys(
            ("CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS"), ";".join(names)
        )
        env = cmake | dict.fromkeys(("PYTORCH_ROCM_ARCH", "GPU_ARCHS"), ";".join(names))
        # These become the value of one --offload-arch.
        env |= dict.fromkeys(("HCC_AMDGPU_TARGET", "HIP_ARCHITECTURES"), ",".join(names))
        return TargetSettings(env | {"FORCE_CUDA": "1"}, cmake, unset=("FORCE_ONLY_CPU",))

    def devices(self) -> list[str]:
        return _ask("devices")

    def targets_to_advise_on(self) -> list[Target]:
        """The variable that AMD's tools obey replaces this machine's GPUs."""
        words = os.environ.get(_FORCED, "").replace(",", " ").replace(";", " ").split()
        for word in words:
            if not self.parse(word):
                raise InputError(f"{_FORCED}: unknown target '{word}'", suggest(word, KNOWN_GFX))
        forced = [target for word in words for target in self.parse(word) or ()]
        return forced or [Gfx(name) for name in _ask("detect_gpus")]

    def device_env(self, index: int) -> dict[str, str]:
        return {"ROCR_VISIBLE_DEVICES": str(index)}


def _features(word: str, processor: str, features: list[str]) -> tuple[str, ...]:
    spellings = [name + sign for name in GFX_FEATURES for sign in "+-"]
    for feature in features:
        if feature not in spellings:
            raise InputError(f"{word}: unknown feature '{feature}'", suggest(feature, spellings))
        if processor not in GFX_FEATURES[feature[:-1]]:
            raise InputError(
                f"{word}: {processor} has no {feature[:-1]} setting", f"Remove :{feature}."
            )
    chosen = tuple(sorted(set(features)))
    if len({feature[:-1] for feature in chosen}) < len(chosen):
        raise InputError(f"{word}: a feature is both on and off", "List it as two targets.")
    return chosen


def _ask(function: str) -> list[str]:
    runtime = str(resources.runtime_dir().parent)
    return query([sys.executable, "-IB", "-c", _ASK_THE_RUNTIME, runtime, function]).split()


VENDOR = Rocm()
