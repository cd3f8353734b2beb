"""NVIDIA's GPUs, with CUDA."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from prodwheels.binary import CUDA_SECTION
from prodwheels.errors import InputError
from prodwheels.gpus.catalogue import KNOWN_SM, SM_FAMILIES
from prodwheels.gpus.nvidia import CODE_NAME, Sm
from prodwheels.gpus.target import Target
from prodwheels.manylinux import DRIVER_LIBRARIES
from prodwheels.vendors.base import DriverNeed, TargetSettings, Vendor, query

if TYPE_CHECKING:
    from pathlib import Path

    from prodwheels.toolchain import Toolchain

_FAMILIES = {name.lower(): members for name, members in SM_FAMILIES.items()}
_TYPED = re.compile(r"(?:(sm|compute)[_-]?)?(\d{1,2})\.?(\d)([af]?)(-real|-virtual)?")
# Each PTX ISA version, the CUDA release that brought it, and that release's driver.
_PTX_RELEASES = {
    (7, 0): ("11.0", 450),
    (7, 1): ("11.1", 455),
    (7, 2): ("11.2", 460),
    (7, 3): ("11.3", 465),
    (7, 4): ("11.4", 470),
    (7, 5): ("11.5", 495),
    (7, 6): ("11.6", 510),
    (7, 7): ("11.7", 515),
    (7, 8): ("11.8", 520),
    (8, 0): ("12.0", 525),
    (8, 1): ("12.1", 530),
    (8, 2): ("12.2", 535),
    (8, 3): ("12.3", 545),
    (8, 4): ("12.4", 550),
    (8, 5): ("12.5", 555),
    (8, 6): ("12.7", 565),
    (8, 7): ("12.8", 570),
    (8, 8): ("12.9", 575),
    (9, 0): ("13.0", 580),
    (9, 1): ("13.1", 590),
    (9, 2): ("13.2", 595),
}
_DRIVER_VERSION = re.compile(r"\d{3,4}(\.\d+)+")
_RUNTIME = re.compile(r"libcudart(?:-[0-9a-f]{8})?\.so\.(\d+)")
_PREFIX_VARIABLES = {
    **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), ""),
    **dict.fromkeys(("CUDACXX", "NVCC"), "bin/nvcc"),
}
_HIDING_CMAKE = {
    "CMAKE_DISABLE_FIND_PACKAGE_CUDA": "ON",
    "CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit": "ON",
    "CMAKE_CUDA_COMPILER": "NOTFOUND",  # The answer of check_language.
}


class Cuda(Vendor):
    name = "cuda"
    publisher = "NVIDIA"
    rank = 20
    label_pattern = r"(.*\d)?cu(da)?\d.*"
    runtime_libraries = ("libcudart", "libcuda.so")
    tool_libraries = (
        "libcheckpoint",
        "libcupti",
        "libnvJitLink",
        "libnvperf",
        "libnvrtc",
        "libnvvm",
    )
    driver_libraries = tuple(sorted(DRIVER_LIBRARIES))
    variable_prefixes = ("CUDA_",)
    runtime_wheel_pattern = r"nvidia-.+"
    release_wheel_pattern = r"cuda-toolkit|nvidia-cuda-runtime(-cu\d+)?"
    wheel_prefixes = ("nvidia-", "cuda-")
    code_section = CUDA_SECTION
    code_format = "fatbin"
    elf_machine = "cuda"
    gpu_name_pattern = r"(?<![a-z0-9])(?:sm_?\d{2,3}[af]?|(?:90|1[0-2]\d)[af])(?![a-z0-9])"
    library_pattern = (
        r"lib(cublas|cudnn|cufft|cufile|curand|cusolver|cusparse|cutensor"
        r"|nccl|npp|nvinfer|nvjpeg|nvshmem)"
    )
    picks_kernels_at_run_time = True
    prefix_variables = _PREFIX_VARIABLES
    hiding_cmake = _HIDING_CMAKE

    def parse(self, word: str) -> list[Target] | None:
        name, *features = word.lower().removesuffix("+ptx").split(":")
        matches = [_TYPED.fullmatch(member) for member in _FAMILIES.get(name, (name,))]
        known = [match for match in matches if match and int(match[2] + match[3]) in KNOWN_SM]
        if not known:
            return None
        if features:
            raise InputError(
                f"{word}: only AMD targets have features", f"Remove :{':'.join(features)}."
            )
        return [_target(word, match) for match in known]

    def target_names(self) -> list[str]:
        return [f"sm_{number}{suffix}" for number in KNOWN_SM for suffix in ("", "a", "f")]

    def suggestions(self) -> tuple[Sequence[str], Sequence[str]]:
        spellings = [text for n in sorted(KNOWN_SM) for text in (str(Sm(n)), Sm(n).dotted)]
        return spellings, list(SM_FAMILIES)

    def reconcile(self, targets: Sequence[Target]) -> Sequence[Target]:
        """Drop a target that is also listed with +PTX."""
        covered = {replace(t, ptx=False) for t in targets if isinstance(t, Sm) and t.ptx}
        return [target for target in targets if target not in covered]

    def label(self, version: str) -> str:
        return f"cu{version.replace('.', '')}"

    def owns_code(self, code: str) -> bool:
        return code.startswith(("sm_", "compute_", "lto_", "kind"))

    def target_of(self, code: str) -> Target | None:
        match = CODE_NAME.fullmatch(code)
        return Sm(int(match[2])) if match else None

    def is_machine_code(self, code: str) -> bool:
        return code.startswith("sm_")

    def is_special(self, code: str) -> bool:
        match = CODE_NAME.fullmatch(code)
        return bool(match and match[3])

    def is_own_library(self, file_name: str) -> bool:
        return self.publishes(file_name)

    def code_named(self, gpu_name: str) -> str:
        return f"sm_{gpu_name.removeprefix('sm').removeprefix('_')}"

    def is_below(self, target: Target, codes: Iterable[str]) -> bool:
        numbers = [int(match[2]) for match in map(CODE_NAME.fullmatch, codes) if match]
        return isinstance(target, Sm) and bool(numbers) and target.number < min(numbers)

    def find_toolchain(
        self, prefix: Path | None, python: Path, env: Mapping[str, str], work_dir: Path
    ) -> Toolchain:
        from prodwheels.toolchain import find_cuda

        return find_cuda(prefix, python, env, work_dir)

    def target_settings(self, targets: Sequence[Target]) -> TargetSettings:
        sms = [target for target in targets if isinstance(target, Sm)]
        # To CMake, a bare number means PTX too.
        listed = ";".join(f"{t.number}{t.suffix}{'' if t.ptx else '-real'}" for t in sms)
        # torch's extension builder refuses a family's suffix, which the wrapper puts back.
        dotted = ";".join(dict.fromkeys(target.dotted.replace("f", "") for target in sms))
        env = {"TORCH_CUDA_ARCH_LIST": dotted, "CUDAARCHS": listed, "FORCE_CUDA": "1"}
        cmake = {"CMAKE_CUDA_ARCHITECTURES": listed}
        return TargetSettings(env | cmake, cmake, unset=("FORCE_ONLY_CPU",))

    def runtime_requirements(self, toolchain: Toolchain, sonames: Iterable[str]) -> list[str]:
        from prodwheels.toolchain import nvidia_requirements

        return nvidia_requirements(toolchain, sonames)

    def devices(self) -> list[str]:
        listing = _ask("compute_cap")
        return [f"sm_{a}{b}" for a, b in re.findall(r"^(\d+)\.(\d)$", listing, re.MULTILINE)]

    def driver_version(self) -> str:
        """A forward-compatibility package on LD_LIBRARY_PATH stands in for the kernel's driver."""
        folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        copies = filter(os.path.exists, (f"{folder}/libcuda.so.1" for folder in folders))
        suffix = os.path.basename(os.path.realpath(next(copies, "/"))).removeprefix("libcuda.so.")
        match = _DRIVER_VERSION.match(suffix) or _DRIVER_VERSION.match(_ask("driver_version"))
        return match[0] if match else ""

    def driver_for_ptx(self, version: tuple[int, int]) -> DriverNeed | None:
        known = max((isa for isa in _PTX_RELEASES if isa <= version), default=None)
        if not known:
            return None
        release, driver = _PTX_RELEASES[known]
        if known == version:
            return DriverNeed(driver, f"CUDA {release}")
        return DriverNeed(driver + 1, f"a CUDA later than {release}")

    def driver_for_runtime(self, soname: str) -> DriverNeed | None:
        """The oldest driver that a runtime works with.

        Any driver of its major version will do, and PTX alone needs the minor one.
        """
        match = _RUNTIME.match(soname)
        drivers = dict(_PTX_RELEASES.values())
        if not match or (release := f"{match[1]}.0") not in drivers:
            return None
        return DriverNeed(drivers[release], f"CUDA {release}")

    def targets_to_advise_on(self) -> list[Target]:
        # Not through `parse`, which refuses a GPU that is newer than our tables.
        return [Sm(int(name.removeprefix("sm_"))) for name in dict.fromkeys(self.devices())]

    def device_env(self, index: int) -> dict[str, str]:
        # nvidia-smi counts by bus; CUDA, unless told to, puts the fastest first.
        return {"CUDA_VISIBLE_DEVICES": str(index), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _ask(field: str) -> str:
    """A line for each GPU."""
    program = shutil.which("nvidia-smi")
    return query([program, f"--query-gpu={field}", "--format=csv,noheader"]) if program else ""


def _target(word: str, match: re.Match[str]) -> Sm:
    number, suffix = int(match[2] + match[3]), match[4]
    first = {"a": 90, "f": 100}.get(suffix, 0)
    if number < first:
        raise InputError(
            f"{word}: the suffix '{suffix}' exists only from sm_{first}", f"Use sm_{number}."
        )
    ptx = word.lower().endswith("+ptx") or match[1] == "compute" or match[5] == "-virtual"
    return Sm(number, suffix, ptx)


VENDOR = Cuda()
