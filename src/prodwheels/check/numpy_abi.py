"""Whether a module that was built for NumPy 1 can end up beside NumPy 2, which refuses it."""

from collections.abc import Container, Iterator

from prodwheels.check.install import Install
from prodwheels.linkage import Library
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, error_if
from prodwheels.wheelset.pythons import admitted_pythons
from prodwheels.wheelset.requirements import Dependency

_FIRST_PYTHON_WITH_NUMPY_2 = 9
_NUMPY_2 = tuple(f"2.{minor}.{patch}" for minor in range(12) for patch in (0, 99))
_FIX = "Build it with NumPy 2, which also runs on NumPy 1; or require and install numpy<2."


def check_numpy_abi(install: Install, in_use: Container[Library]) -> Iterator[Finding]:
    for wheel, libraries in install.libraries.items():
        old = [library for library in libraries if install.binary_of[library].numpy_abi == 1]
        if old and wheel.name != "numpy" and (risk := _how_numpy_2_comes(install, wheel)):
            how, is_certain = risk
            message = f"it was built for NumPy 1, and NumPy 2 refuses such modules; {how}"
            for library in old:
                severity = error_if(is_certain and library in in_use)
                yield install.finding("numpy-abi", severity, library, message, _FIX)


def _how_numpy_2_comes(install: Install, wheel: WheelReport) -> tuple[str, bool] | None:
    """How, and whether the wheel's users will meet it; None if it cannot."""
    pythons = admitted_pythons(wheel.tags, wheel.requires_python)
    if pythons and max(pythons).minor < _FIRST_PYTHON_WITH_NUMPY_2:
        return None
    if _keep_numpy_2_out(install, install.pulled_in(wheel, ())):
        return None  # If the set has NumPy 2 all the same, that is an unresolved requirement.
    # A package that does not require NumPy may well import without it.
    is_required = bool(_numpy_requirements(install, [wheel]))
    numpy = install.named.get("numpy")
    if numpy and numpy.version.major >= 2:
        return f"the set has numpy {numpy.version}", is_required
    if numpy or not is_required or _keep_numpy_2_out(install, list(install.wheels)):
        return "nothing that it requires keeps NumPy 2 from being installed", False
    return "pip installs NumPy 2 for it", True


def _keep_numpy_2_out(install: Install, wheels: list[WheelReport]) -> bool:
    needs = _numpy_requirements(install, wheels)
    pinned = (one.version.removesuffix(".*") for n in needs for one in n.requirement.specifier)
    versions = (*_NUMPY_2, *(version for version in pinned if version.startswith("2.")))
    return not any(all(need.accepts(version) for need in needs) for version in versions)


def _numpy_requirements(install: Install, wheels: list[WheelReport]) -> list[Dependency]:
    needs = (need for wheel in wheels for need in install.needs[wheel])
    return [need for need in needs if need.name == "numpy" and not need.is_optional]
