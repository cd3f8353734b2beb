"""When a part of a recipe applies."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Literal, TypeVar

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version
from pydantic import AfterValidator, BeforeValidator, Field

from prodwheels.recipe.base import BackendName, Table
from prodwheels.targets import Backend, Target
from prodwheels.vendors import all_vendors

Profile = Literal["release", "quick"]


def _specifier(text: str) -> str:
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        raise ValueError(f"'{text}' is not a version range such as '>=2.6,<2.9'") from None
    return text


def _target_glob(glob: str) -> str:
    """One that can match nothing would quietly turn a rule or a feature off."""
    if not any(fnmatchcase(name, glob) for one in all_vendors() for name in one.target_names()):
        raise ValueError(f"'{glob}' matches no target. Write globs as gfx942, gfx110? or sm_9*")
    return glob


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _lower_case_list(value: object) -> object:
    items = as_list(value)
    if not isinstance(items, list):
        return items
    return [item.lower() if isinstance(item, str) else item for item in items]


_Item = TypeVar("_Item")
Specifier = Annotated[str, AfterValidator(_specifier)]
TargetGlob = Annotated[str, AfterValidator(_target_glob)]
Names = Annotated[tuple[_Item, ...], BeforeValidator(_lower_case_list)]


@dataclass(frozen=True)
class Situation:
    """The facts that a condition is tested against."""

    backend: Backend
    targets: tuple[Target, ...]
    version: str
    profile: Profile
    toolchain_version: str | None  # None when planning without a toolchain.
    recipes: frozenset[str] = frozenset()
    prefix_paths: frozenset[str] | None = None  # Those asked about that exist; None as above.
    source_words: frozenset[str] = frozenset()
    source_paths: frozenset[str] | None = None  # Those asked about that exist; None with no source.


def in_range(version: str, specifier: str) -> bool:
    """Whether a version is in a range.

    A checkout of 2.9.0a0 has 2.9's build system, so only the release number counts.
    """
    return SpecifierSet(specifier).contains(Version(version).base_version)


def target_matches(target: Target, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) for name in target.names for glob in globs)


class Condition(Table):
    """Holds when every key given holds. A key that takes a list also takes one string."""

    backend: Names[BackendName] = Field(
        default=(), description="The variant is for one of these backends."
    )
    version: Specifier = Field(default="", description="The source's version is in this range.")
    toolchain: Specifier = Field(
        default="",
        description="The ROCm or CUDA version is in this range. Unknown counts as newest.",
    )
    targets: Names[TargetGlob] = Field(
        default=(), description="Some target matches one of these globs."
    )
    min_targets: int = Field(default=0, description="The variant has at least so many targets.")
    profile: Names[Profile] = Field(default=(), description="The build has one of these profiles.")
    recipe: Names[str] = Field(
        default=(), description="One of these recipes is part of the same build."
    )
    prefix_has: str = Field(
        default="",
        description="The ROCm or CUDA prefix has this path. An unknown prefix has every path.",
    )
    source_has: str = Field(default="", description="A file of `switch-files` has this word.")
    checkout_has: str = Field(
        default="",
        description="The checkout has this path or glob. With no checkout, `version` stands in.",
    )
    source_lacks: str = Field(
        default="", description="No file of `switch-files` has this word: a fix was not backported."
    )

    def holds(self, situation: Situation) -> bool:
        paths = situation.prefix_paths
        return (
            (not self.backend or situation.backend in self.backend)
            and (not self.profile or situation.profile in self.profile)
            and len(situation.targets) >= self.min_targets
            and (not self.recipe or not situation.recipes.isdisjoint(self.recipe))
            and (not self.prefix_has or paths is None or self.prefix_has in paths)
            and (not self.source_has or self.source_has in situation.source_words)
            and self.source_lacks not in situation.source_words
            and self._source_fits(situation)
            and in_range(situation.toolchain_version or "9999", self.toolchain)
            and (
                not self.targets
                or any(target_matches(target, self.targets) for target in situation.targets)
            )
        )

    def _source_fits(self, situation: Situation) -> bool:
        """Whether the checkout has the files or the version that the condition asks for.

        A checkout's shape beats its version, which a fork or a branch may state wrongly.
        """
        if self.checkout_has and situation.source_paths is not None:
            return self.checkout_has in situation.source_paths
        return in_range(situation.version, self.version)
