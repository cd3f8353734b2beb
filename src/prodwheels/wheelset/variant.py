"""What a wheel is tied to: a GPU vendor, a Python, an architecture and a system."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from prodwheels.manylinux import parse_tag
from prodwheels.targets import NO_GPU, Backend
from prodwheels.vendors import all_vendors, vendor, vendor_of_runtime_wheel

if TYPE_CHECKING:
    from packaging.tags import Tag
    from packaging.version import Version

_SYSTEMS = {"manylinux": "glibc", "musllinux": "musl", "win": "windows", "macosx": "macos"}
_LINUX = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
_MARKERS = {
    "windows": {"os_name": "nt", "sys_platform": "win32", "platform_system": "Windows"},
    "macos": {"os_name": "posix", "sys_platform": "darwin", "platform_system": "Darwin"},
}


class Variant(NamedTuple):
    """One set of values for each axis. An empty set means that any will do."""

    backends: frozenset[Backend] = frozenset()
    pythons: frozenset[str] = frozenset()  # ABI tags, such as cp311 and cp313t.
    architectures: frozenset[str] = frozenset()  # As `platform.machine()` spells them.
    systems: frozenset[str] = frozenset()  # glibc, musl, windows, macos, or a tag's first word.

    @property
    def is_linux(self) -> bool:
        """Whether it is for Linux. A wheel for any platform is not."""
        return not self.systems.isdisjoint(("glibc", "musl"))

    @property
    def words(self) -> list[str]:
        """Its values, as saved summaries name it. glibc goes without saying."""
        named = self._replace(systems=frozenset()) if "glibc" in self.systems else self
        return [word for axis in named for word in sorted(axis)]

    def markers(self) -> dict[str, str]:
        """The environment markers that it fixes. A wheel for any platform is read as on Linux."""
        markers = dict(_MARKERS.get(min(self.systems, default=""), _LINUX))
        if architecture := min(self.architectures, default=""):
            markers["platform_machine"] = architecture
        if match := re.match(r"cp3(\d{1,3})", min(self.pythons, default="")):
            markers |= {"python_full_version": f"3.{match[1]}.0", "python_version": f"3.{match[1]}"}
        return markers

    def fits(self, other: Variant) -> bool:
        """Whether wheels of the two belong in one environment."""
        pairs = zip(self, other, strict=True)
        return all(ours & theirs or not (ours and theirs) for ours, theirs in pairs)

    def installs_beside(self, other: Variant) -> bool:
        """Whether pip can put wheels of the two in one environment, whatever their vendors."""
        return self._replace(backends=frozenset()).fits(other)


def variant_of(
    name: str, version: Version, tags: Iterable[Tag], of_binaries: Iterable[Backend] = ()
) -> Variant:
    """A wheel's variant. Its vendor is told by its name, else its label, else its binaries."""
    labels = (version.local or "").split(".")
    owner = vendor_of_runtime_wheel(name)
    labelled = {v.name for v in all_vendors() for x in labels if re.fullmatch(v.label_pattern, x)}
    used = {backend for backend in of_binaries if vendor(backend).has_gpus}
    tags = list(tags)
    return Variant(
        frozenset([owner.name] if owner else labelled or used),
        frozenset(tag.abi for tag in tags if tag.abi not in ("none", "abi3")),
        frozenset(machine for tag in tags for machine in _machines(tag.platform)),
        frozenset(system for tag in tags for system in _systems(tag.platform)),
    )


def vendors_named(distribution: str) -> frozenset[Backend]:
    """The vendors that its very name gives a distribution to, as cupy-cuda13x's does."""
    words = distribution.split("-")[1:]
    return frozenset(
        one.name
        for one in all_vendors()
        if one.is_runtime_wheel(distribution)
        or any(word == one.name or re.fullmatch(one.label_pattern, word) for word in words)
    )


def main_backend(backends: Iterable[Backend]) -> Backend:
    """The one vendor that an install with these counts as."""
    present = set(backends)
    return next((one.name for one in all_vendors() if one.name in present), NO_GPU)


def _systems(platform: str) -> tuple[str, ...]:
    family = re.split(r"[\d_]", platform)[0]
    if family == "linux":  # It does not say which libc.
        return ("glibc", "musl")
    return () if family == "any" else (_SYSTEMS.get(family, family),)


def _machines(platform: str) -> tuple[str, ...]:
    if platform.startswith("win"):
        return (platform.partition("_")[2].upper() or "x86",)
    if platform.startswith("macosx"):
        machine = platform.split("_", 3)[-1]
        return {"universal2": ("arm64", "x86_64"), "intel": ("x86_64",)}.get(machine, (machine,))
    return tuple(filter(None, [parse_tag(platform)[1]]))
