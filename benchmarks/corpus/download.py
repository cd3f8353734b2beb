"""Fetching pinned wheels with pip, from whatever index pip is set up to use."""

import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from packaging.utils import parse_wheel_filename
from sets import PYTHON


def download(pins: Mapping[str, str], folder: Path) -> list[Path]:
    """Return the wheels' paths. pip checks the hash of each that `folder` does not hold yet."""
    by_python = defaultdict(list)
    for wheel in pins:
        if not (folder / wheel).exists():
            abi = min(tag.abi for tag in parse_wheel_filename(wheel)[3])
            by_python[abi[2:] if abi.startswith("cp") else PYTHON].append(wheel)
    for python, wheels in by_python.items():
        lines, platforms = [], set()
        for wheel in wheels:
            name, version, _, tags = parse_wheel_filename(wheel)
            lines.append(f"{name}=={version} --hash=sha256:{pins[wheel]}\n")
            platforms |= {f"--platform={tag.platform}" for tag in tags}
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "requirements.txt")
            file.write_text("".join(lines))
            command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            command += ["--no-cache-dir", "--only-binary=:all:", f"--python-version={python}"]
            subprocess.run([*command, *platforms, f"--dest={folder}", "-r", file], check=True)
    return [folder / wheel for wheel in pins]
