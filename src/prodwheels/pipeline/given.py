"""The wheels given with --with, which may be a folder that holds several variants."""

import re
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

from prodwheels.archive import WheelReader
from prodwheels.errors import InputError
from prodwheels.plan import Variant

_RUNTIME_PREFIXES = {"rocm": "rocm", "cuda": "nvidia-"}
_LOCAL_LABELS = {"rocm": r"(dev)?rocm.*", "cuda": r"cu(da)?\d+", "cpu": r"cpu"}


def distribution(wheel: Path) -> str:
    return parse_wheel_filename(wheel.name)[0]


def runtime_of(wheel: Path) -> str | None:
    """The backend whose GPU runtime this wheel is part of."""
    name = distribution(wheel)
    return next((b for b, prefix in _RUNTIME_PREFIXES.items() if name.startswith(prefix)), None)


def given_wheels(wheels: Iterable[Path], variant: Variant) -> list[Path]:
    """Those that are neither another vendor's nor about to be built again."""
    rebuilt = {canonicalize_name(step.recipe.name) for step in variant.steps}
    chosen: dict[str, Path] = {}
    for wheel in wheels:
        # Opened now, so that a download cut short is not found after the compile.
        with WheelReader(wheel) as reader:
            name, label = reader.name, reader.version.local or ""
        if name in rebuilt or (runtime_of(wheel) or _vendor(label)) not in (None, variant.backend):
            continue
        if (first := chosen.setdefault(name, wheel)).name != wheel.name:
            raise InputError(
                f"--with has two wheels of {name}: {first} and {wheel}",
                "Name the wheels to use, or remove the other from its folder.",
            )
    return list(chosen.values())


def _vendor(label: str) -> str | None:
    for part in label.split("."):
        for backend, labels in _LOCAL_LABELS.items():
            if re.fullmatch(labels, part):
                return backend
    return None
