"""A wheel as its metadata describes it, which is all that choosing among wheels takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from prodwheels.archive import WheelReader
from prodwheels.targets import Backend
from prodwheels.wheelset.variant import Variant, variant_of


class Described(Protocol):
    """A `WheelMetadata`, a scan's `WheelReport`, or anything else with these fields."""

    @property
    def name(self) -> str: ...
    @property
    def version(self) -> Version: ...
    @property
    def requires(self) -> tuple[str, ...]: ...
    @property
    def extras(self) -> tuple[str, ...]: ...
    @property
    def variant(self) -> Variant: ...


AnyWheel = TypeVar("AnyWheel", bound=Described)


@dataclass(frozen=True, eq=False)
class WheelMetadata:
    path: Path
    name: str  # Normalised.
    version: Version
    requires: tuple[str, ...]  # Its Requires-Dist lines.
    extras: tuple[str, ...]
    variant: Variant


def metadata_of(reader: WheelReader, of_binaries: Iterable[Backend] = ()) -> WheelMetadata:
    """Describe an open wheel. `of_binaries` are the vendors that its binaries use, if known."""
    requires, extras = (
        tuple(str(value).strip() for value in reader.metadata.get_all(key, []))
        for key in ("Requires-Dist", "Provides-Extra")
    )
    variant = variant_of(reader.name, reader.version, reader.tags, of_binaries)
    return WheelMetadata(reader.path, reader.name, reader.version, requires, extras, variant)


def read_metadata(path: Path) -> WheelMetadata:
    with WheelReader(path) as reader:
        return metadata_of(reader)


def variant_of_file(wheel: str) -> Variant:
    """What a wheel's file name tells of its variant."""
    name, version, _, tags = parse_wheel_filename(wheel)
    return variant_of(name, version, tags)
