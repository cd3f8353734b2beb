"""Resolves each set of `sets.toml` that has no pins yet, and writes `pins.toml`.

    python benchmarks/corpus/pin.py

To resolve a set again, first delete its table from `pins.toml`.
"""

import subprocess
import tempfile
import tomllib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import parse_wheel_filename
from sets import PINS, UV_PLATFORMS, WheelSet, read_sets
from uv import find_uv_bin


def resolve(wheel_set: WheelSet, constraints: Mapping[str, str]) -> dict[str, str]:
    """The wheels that uv would install today, keeping to the versions of `constraints`."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "constraints.txt")
        file.write_text("".join("{}=={}\n".format(*parse_wheel_filename(w)) for w in constraints))
        command = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--format=pylock.toml"]
        command += ["--only-binary=:all:", f"--python-version={wheel_set.python}", f"-c{file}"]
        command += [f"--python-platform={UV_PLATFORMS[wheel_set.platform]}"]
        lock = subprocess.check_output(command, input="\n".join(wheel_set.wants), text=True)
    pins = {}
    for package in tomllib.loads(lock)["packages"]:
        offered = {
            unquote(wheel["url"].rpartition("/")[2]): wheel["hashes"]["sha256"]
            for wheel in package["wheels"]
        }
        best = max(offered, key=_preference)
        pins[best] = offered[best]
    return pins


def _preference(wheel: str) -> tuple[bool, bool, object, str]:
    """An installer's order among the wheels that fit: compiled, for this Python, the last build."""
    _, _, build, wheel_tags = parse_wheel_filename(wheel)
    tag = min(wheel_tags, key=str)
    return tag.platform != "any", tag.abi.startswith("cp"), build, wheel


def main() -> None:
    pins: dict[str, Mapping[str, str]] = {}
    sets = read_sets()
    try:
        for name, wheel_set in sets.items():
            pins[name] = wheel_set.pins or resolve(wheel_set, pins.get(wheel_set.versions_of, {}))
    finally:  # A set that does not resolve must not cost the others their pins.
        lines = ["# Written by pin.py: each set's wheels, with their SHA-256."]
        for name, wheel_set in sets.items():
            if wheels := pins.get(name, wheel_set.pins):
                lines += ["", f"[{name}]", *(f'"{w}" = "{sha}"' for w, sha in wheels.items())]
        PINS.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
