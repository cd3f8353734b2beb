"""What a build knows of its set's GPU code, beyond what the wheels themselves tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from prodwheels.parts import Part
from prodwheels.targets import Target


@dataclass(frozen=True)
class Demands:
    parts: Sequence[Part] | None = None  # None stands for the bundled ones.
    # Optional parts that must serve these targets all the same, by name.
    required_parts: Mapping[str, Sequence[Target]] = field(default_factory=dict)
    # Features whose optional parts must serve every target.
    required_features: Sequence[str] = ()
    # Short names of the libraries that a package will use, if it is not yet in the set.
    will_use: Sequence[str] | None = None
    gpu_code: bool = True  # False if the set need have none at all, as a compiler's.
    strict: bool = False  # Every file that ships must load, whether or not anything loads it.

    def needs(self, part: Part, target: Target) -> bool:
        required = self.required_parts.get(part.name, ())
        return part.feature in self.required_features or target.base in (t.base for t in required)
