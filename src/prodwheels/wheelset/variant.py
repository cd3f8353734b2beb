"""What a wheel is tied to: a GPU vendor, a Python and an architecture."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from prodwheels.manylinux import parse_tag
from prodwheels.targets import Backend
from prodwheels.vendors import all_vendors, vendor, vendor_of_runtime_wheel

if TYPE_CHECKING:
    from packaging.tags import Tag
    from packaging.version import Version


class Variant(NamedTuple):
    """One set of values for each axis. An empty set means that any will do."""

    backends: frozenset[Backend] = frozenset()
    pythons: frozenset[str] = frozenset()  # ABI tags, such as cp311 and cp313t.
    architectures: frozenset[str] = frozenset()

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
        frozenset(filter(None, (parse_tag(tag.platform)[1] for tag in tags))),
    )


def main_backend(backends: Iterable[Backend]) -> Backend:
    """The one vendor that an install with these counts as."""
    present = set(backends)
    return next((one.name for one in all_vendors() if one.name in present), "cpu")
