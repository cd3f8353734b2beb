"""Where the recipes, the CMake modules, the runtime's source and the work folder are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def _data(name: str) -> Path:
    # The checkout comes first: an editable install's copy of the data goes stale.
    checkout = _PACKAGE.parent.parent
    if (checkout / "build_prod_wheels.py").is_file():
        return checkout / name
    return _PACKAGE / "_data" / name


def recipes_dir() -> Path:
    return _data("recipes")


def cmake_dir() -> Path:
    return _data("cmake")


def runtime_dir() -> Path:
    """The source of the `rocm_sdk` package, to be copied into wheels, never imported."""
    return _data("rocm_sdk")


def work_dir(given: Path | None) -> Path:
    if given:
        return given.resolve()
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return (cache_home / "prodwheels").resolve()
