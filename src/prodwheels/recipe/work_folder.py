"""What our commands keep in a work folder, which may hold a project's own files too."""

from pathlib import Path
from typing import get_args

from prodwheels.recipe.condition import Profile
from prodwheels.targets import BACKENDS

STAMPS_FILE = "stamps.json"


def work_entries(work_dir: Path) -> list[Path]:
    names = [f"{backend}-{profile}" for backend in BACKENDS for profile in get_args(Profile)]
    names += [STAMPS_FILE, "install-rocm.log", "_against"]
    views = (path for path in work_dir.glob("cuda-*") if (path / "lib64").is_symlink())
    return [*(work_dir / name for name in names), *views, *work_dir.glob(".prodwheels-*")]
