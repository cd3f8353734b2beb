"""The wheels given with --with, which may be a folder that holds several variants."""

from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

from prodwheels.environment.venv import interpreter_variant
from prodwheels.errors import InputError
from prodwheels.plan import VariantPlan
from prodwheels.vendors import vendor_of_runtime_wheel
from prodwheels.wheelset.grouping import companions
from prodwheels.wheelset.wheel import read_metadata


def distribution(wheel: Path) -> str:
    return parse_wheel_filename(wheel.name)[0]


def is_runtime(wheel: Path) -> bool:
    """Whether a wheel is part of a GPU runtime."""
    return vendor_of_runtime_wheel(distribution(wheel)) is not None


def given_wheels(wheels: Iterable[Path], variant: VariantPlan, python: Path) -> list[Path]:
    """Those that install beside what this variant builds, less any that it builds again."""
    # Opened now, so that a download cut short is not found after the compile.
    given = [read_metadata(wheel) for wheel in wheels]
    if not given:
        return []
    wanted = interpreter_variant(python)._replace(backends=frozenset([variant.backend]))
    rebuilt = {canonicalize_name(step.recipe.name) for step in variant.steps}
    chosen: dict[str, Path] = {}
    for wheel in companions(wanted, (wheel for wheel in given if wheel.name not in rebuilt)):
        if (first := chosen.setdefault(wheel.name, wheel.path)).name != wheel.path.name:
            raise InputError(
                f"--with has two wheels of {wheel.name}: {first} and {wheel.path}",
                "Name the wheels to use, or remove the other from its folder.",
            )
    return list(chosen.values())
