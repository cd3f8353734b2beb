"""The sets of the corpus: `sets.toml` names and labels them, and `pins.toml` lists their wheels."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

FOLDER = Path(__file__).resolve().parent
PINS = FOLDER / "pins.toml"
PYTHON = "3.11"
UV_PLATFORMS = {
    "x86_64": "x86_64-manylinux_2_36",
    "aarch64": "aarch64-manylinux_2_36",
    "musl": "x86_64-unknown-linux-musl",
    "windows": "x86_64-pc-windows-msvc",
}


@dataclass(frozen=True)
class WheelSet:
    """One table of `sets.toml`, which explains the keys."""

    name: str
    pins: Mapping[str, str]  # A wheel's file name, and its SHA-256.
    wants: Sequence[str]
    platform: str = "x86_64"
    python: str = PYTHON
    versions_of: str = ""
    faults: Sequence[str] = ()
    install: bool = True
    may_fail: Sequence[str] = ()
    round: int = 0
    why: str = ""

    def is_wanted(self, wheel: str) -> bool:
        """Whether the user asked for this wheel by name, and did not get it as a dependency."""
        wanted = {canonicalize_name(Requirement(text).name) for text in self.wants}
        return parse_wheel_filename(wheel)[0] in wanted


def read_sets() -> dict[str, WheelSet]:
    pins = tomllib.loads(PINS.read_text())
    tables = tomllib.loads((FOLDER / "sets.toml").read_text())
    return {name: WheelSet(name, pins.get(name, {}), **table) for name, table in tables.items()}
