"""A GPU target, each tool's spelling of it, and which code runs on it."""

import re
from dataclasses import dataclass
from typing import Literal

from prodwheels.targets.catalogue import GENERIC_GFX, TEGRA_SM

Backend = Literal["rocm", "cuda", "cpu"]
BACKENDS: tuple[Backend, ...] = ("rocm", "cuda", "cpu")

_CUDA_CODE = re.compile(r"(sm|compute)_(\d+)([af]?)")


@dataclass(frozen=True)
class Gfx:
    """An AMD target. `features` are sorted, as in ("sramecc+", "xnack-"); unnamed means any."""

    processor: str
    features: tuple[str, ...] = ()

    @property
    def backend(self) -> Backend:
        return "rocm"

    @property
    def base(self) -> str:
        return self.processor

    def __str__(self) -> str:
        return ":".join((self.processor, *self.features))

    def runs(self, code: str) -> bool:
        """Whether a code object, named as in `gfx90a:xnack-`, runs on this target."""
        if code == "amdgcnspirv":  # Compiled for the GPU at hand when it is first used.
            return True
        if code.endswith("x"):  # A family's kernel data, as in gfx11xx.
            return len(code) == len(self.processor) and self.processor.startswith(code.rstrip("x"))
        processor, *features = code.split(":")
        if processor != self.processor and self.processor not in GENERIC_GFX.get(processor, ()):
            return False
        chosen = {feature[:-1]: feature for feature in self.features}
        return all(chosen.get(feature[:-1], feature) == feature for feature in features)


@dataclass(frozen=True)
class Sm:
    """An NVIDIA target: sm_90a+PTX is Sm(90, "a", True)."""

    number: int
    suffix: str = ""
    ptx: bool = False

    @property
    def backend(self) -> Backend:
        return "cuda"

    @property
    def base(self) -> str:
        return f"sm_{self.number}"

    @property
    def cubin(self) -> str:
        return f"{self.base}{self.suffix}"

    @property
    def dotted(self) -> str:
        """The spelling of TORCH_CUDA_ARCH_LIST."""
        return f"{self.number // 10}.{self.number % 10}{self.suffix}{'+PTX' * self.ptx}"

    def __str__(self) -> str:
        return self.cubin + "+PTX" * self.ptx

    def runs(self, code: str) -> bool:
        """Whether a cubin (`sm_80`) or PTX (`compute_80`) runs on this target."""
        match = _CUDA_CODE.fullmatch(code)
        if not match:
            return False
        kind, number, suffix = match[1], int(match[2]), match[3]
        if number == self.number:
            return True
        if suffix == "a" or number > self.number:
            return False
        if kind == "compute" and not suffix:
            return True
        return number // 10 == self.number // 10 and not {number, self.number} & TEGRA_SM


@dataclass(frozen=True)
class Cpu:
    """No GPU at all."""

    @property
    def backend(self) -> Backend:
        return "cpu"

    @property
    def base(self) -> str:
        return "cpu"

    def __str__(self) -> str:
        return "cpu"

    def runs(self, code: str) -> bool:
        return False


Target = Gfx | Sm | Cpu
