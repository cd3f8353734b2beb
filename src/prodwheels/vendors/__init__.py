"""GPU vendors. Each module of this package that defines `VENDOR` adds one."""

import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module

from prodwheels.errors import InputError, suggest
from prodwheels.gpus.target import Backend
from prodwheels.vendors.base import Vendor

__all__ = ["Vendor", "all_vendors", "vendor", "vendor_of_code", "vendor_of_runtime_wheel"]


@cache
def all_vendors() -> tuple[Vendor, ...]:
    """Every vendor, by rank: the first is taken for a wheel that has code for several."""
    modules = (import_module(f"{__name__}.{info.name}") for info in pkgutil.iter_modules(__path__))
    found = [module.VENDOR for module in modules if hasattr(module, "VENDOR")]
    return tuple(sorted(found, key=lambda one: (one.rank, one.name)))


def vendor(name: Backend) -> Vendor:
    by_name = {one.name: one for one in all_vendors()}
    if name not in by_name:
        raise InputError(f"unknown backend '{name}'", suggest(name, by_name))
    return by_name[name]


def vendor_of_code(codes: Iterable[str]) -> Vendor | None:
    """The vendor whose GPUs run code with one of these names."""
    return next((one for code in codes for one in all_vendors() if one.owns_code(code)), None)


def vendor_of_runtime_wheel(distribution: str) -> Vendor | None:
    """The vendor whose GPU runtime a distribution is part of, by its normalised name."""
    return next((one for one in all_vendors() if one.is_runtime_wheel(distribution)), None)
