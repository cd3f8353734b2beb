"""What every GPU target can tell."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

Backend = str  # A vendor's name, such as "rocm".
NO_GPU: Backend = "cpu"


class Target(ABC):
    """A GPU to build for. Subclasses are frozen dataclasses."""

    @property
    @abstractmethod
    def backend(self) -> Backend:
        """The vendor's name."""

    @property
    @abstractmethod
    def base(self) -> str:
        """The processor, without any setting or suffix."""

    @property
    def is_gpu(self) -> bool:
        return self.backend != NO_GPU

    @abstractmethod
    def runs(self, code: str) -> bool:
        """Whether code with this name runs on the target, in some mode that it leaves open."""

    def serves(self, code: str) -> bool:
        """Whether code with this name runs on the target as its driver sets it up."""
        return self.runs(code)

    def __str__(self) -> str:
        return self.base

    @property
    def names(self) -> tuple[str, ...]:
        """The names that a recipe's globs are matched against."""
        return (self.base,)

    @property
    def in_arch_list(self) -> str:
        """Its spelling in the variable that lists a build's targets."""
        return str(self)

    @property
    def compiler_flags(self) -> tuple[str, ...]:
        """What makes the vendor's compiler build a source file for it."""
        return ()

    @property
    def needs_ptx(self) -> bool:
        return False

    def without_settings(self) -> "Target":
        """The target whose code runs in every mode of this processor."""
        return self

    def specific(self) -> "Target":
        """The form that has the instructions which only this processor has."""
        return self


@dataclass(frozen=True)
class Cpu(Target):
    """No GPU at all."""

    @property
    def backend(self) -> Backend:
        return NO_GPU

    @property
    def base(self) -> str:
        return "cpu"

    def runs(self, code: str) -> bool:
        return False
