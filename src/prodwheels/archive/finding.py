"""From the paths on a command line to wheels and source distributions."""

from collections.abc import Iterable
from pathlib import Path

from packaging.utils import parse_sdist_filename

from prodwheels.errors import InputError


def find_wheels(paths: Iterable[Path]) -> list[Path]:
    """Each path is a wheel or a folder of them. The order is kept; a file counts once."""
    found: dict[Path, Path] = {}
    for path in paths:
        for wheel in _wheels_at(path):
            found.setdefault(wheel.resolve(), wheel)
    return list(found.values())


def find_sdists(paths: Iterable[Path]) -> list[Path]:
    """The source distributions among the paths, and in those that are folders."""
    files = (
        file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    )
    return list({file.resolve(): file for file in files if _is_sdist(file)}.values())


def _is_sdist(path: Path) -> bool:
    try:
        parse_sdist_filename(path.name)
    except ValueError:
        return False
    return path.is_file()


def _wheels_at(path: Path) -> list[Path]:
    if path.is_dir():
        wheels = sorted(entry for entry in path.glob("*.whl") if not entry.is_dir())
        if not wheels:
            raise InputError(f"there is no wheel in {path}", "Give a folder of .whl files.")
        return wheels
    if not path.exists():
        raise InputError(f"{path} does not exist", "Check the path.")
    if path.suffix != ".whl":
        raise InputError(f"{path} is not a wheel", "Give a .whl file, or a folder of them.")
    return [path]
