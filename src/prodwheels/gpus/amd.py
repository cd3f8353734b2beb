"""An AMD target, and which code runs on it."""

from dataclasses import dataclass

from prodwheels.gpus.catalogue import GENERIC_GFX
from prodwheels.gpus.target import Backend, Target


@dataclass(frozen=True)
class Gfx(Target):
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

    def serves(self, code: str) -> bool:
        """Whether code runs on this target, taking xnack as off unless named, as drivers do."""
        names_xnack = any(feature.startswith("xnack") for feature in self.features)
        default = () if names_xnack else ("xnack-",)
        return Gfx(self.processor, (*self.features, *default)).runs(code)

    @property
    def compiler_flags(self) -> tuple[str, ...]:
        return ("-x", "hip", f"--offload-arch={self}")

    def without_settings(self) -> "Gfx":
        return Gfx(self.processor)
