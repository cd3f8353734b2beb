"""Bar charts over past nights, as numbers that a template turns into SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from prodwheels.nightly.record import Night
from prodwheels.sizes import UNITS

_FEWEST_SLOTS = 10  # So that a young nightly's few bars are not drawn as slabs.
_SECONDS = (("h", 3600), ("min", 60), ("s", 1))


@dataclass(frozen=True)
class Bar:
    night: str
    passed: bool
    label: str
    left: float  # These three are fractions of the plot's width and height.
    width: float
    height: float


@dataclass(frozen=True)
class Plot:
    title: str
    bars: tuple[Bar, ...]
    ticks: tuple[tuple[float, str], ...]


def plots(nights: Sequence[Night]) -> list[Plot]:
    sizes = [sum(night.wheels.values()) for night in nights]
    times = [night.build_seconds or 0 for night in nights]
    return [
        _plot("Size of the set", nights, sizes, UNITS),
        _plot("Build time", nights, times, _SECONDS),
    ]


def _plot(
    title: str, nights: Sequence[Night], values: Sequence[float], units: Sequence[tuple[str, int]]
) -> Plot:
    unit, factor = next((u for u in units if max(values) >= 2 * u[1]), units[-1])
    top = _round_up(max(values) / factor)
    slot = 1 / max(len(nights), _FEWEST_SLOTS)
    bars = tuple(
        Bar(
            night=night.name,
            passed=night.passed,
            label=f"{value / factor:.1f} {unit}" if value else "none",
            left=slot * (number + 0.15),
            width=slot * 0.7,
            height=value / factor / top,
        )
        for number, (night, value) in enumerate(zip(nights, values, strict=True))
    )
    return Plot(title, bars, tuple((part, f"{top * part:g} {unit}") for part in (0, 0.5, 1)))


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value or 1))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value)
