"""An NVIDIA target, each tool's spelling of it, and which code runs on it."""

import re
from dataclasses import dataclass, replace

from prodwheels.gpus.catalogue import TEGRA_SM
from prodwheels.gpus.target import Backend, Target

CODE_NAME = re.compile(r"(sm|compute)_(\d{1,6})([af]?)")


@dataclass(frozen=True)
class Sm(Target):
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
        return f"{self.number // 10}.{self.number % 10}{self.suffix}{self._ptx_mark}"

    def __str__(self) -> str:
        return self.cubin + self._ptx_mark

    @property
    def _ptx_mark(self) -> str:
        return "+PTX" if self.ptx else ""

    def runs(self, code: str) -> bool:
        """Whether a cubin (`sm_80`) or PTX (`compute_80`) runs on this target."""
        match = CODE_NAME.fullmatch(code)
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

    @property
    def names(self) -> tuple[str, ...]:
        return (self.base, self.cubin)

    @property
    def in_arch_list(self) -> str:
        return self.dotted

    @property
    def compiler_flags(self) -> tuple[str, ...]:
        return ("-x", "cu", f"-arch={self.cubin}")

    @property
    def needs_ptx(self) -> bool:
        return self.ptx

    def specific(self) -> "Sm":
        """The `a` form, which alone has instructions such as wgmma."""
        return replace(self, suffix=self.suffix or "a") if self.number >= 90 else self
