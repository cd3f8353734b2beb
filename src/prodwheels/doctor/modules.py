"""Which modules to examine."""

import re
from collections.abc import Iterable

from prodwheels.environment.packages import packages_in
from prodwheels.environment.survey import Installed, Survey
from prodwheels.linkage import DiskFiles, Library
from prodwheels.targets import Backend
from prodwheels.vendors import all_vendors
from prodwheels.wheelset.contents import Binary

_SHIM = re.compile(r"_\w+_preload/__init__\.py")
_EXTENSION_IN_A_FOLDER = re.compile(r"([a-zA-Z_]\w*)/(?!lib)\w+\.(?:[\w-]+\.)?so")


def gpu_modules(survey: Survey) -> list[str]:
    """The packages that use a GPU runtime, or failing those, the runtime's own."""
    modules = [
        module
        for one in survey.distributions.values()
        if not is_vendors(one) and _uses_a_gpu(one, survey)
        for module in _main_modules(one)
    ]
    runtimes = (
        name
        for name in (vendor.runtime_module for vendor in all_vendors())
        if name and any(one.provides(name) for one in survey.distributions.values())
    )
    return list(dict.fromkeys(modules or runtimes))


def modules_under(name: str, survey: Survey) -> list[str]:
    """The module itself, or for a namespace, whose import runs nothing, the packages in it."""
    providers = [one for one in survey.distributions.values() if one.provides(name)]
    packages = (package for one in providers for package in packages_in(one.files))
    return sorted({package for package in packages if package.startswith(f"{name}.")}) or [name]


def gpu_plugins(name: str, survey: Survey) -> list[str]:
    """The GPU packages that register with a module, by an entry point group named after it."""
    group = re.compile(rf"^\[{re.escape(name.partition('.')[0])}([._][\w.]+)?\]", re.MULTILINE)
    return [
        module
        for one in survey.distributions.values()
        if group.search(one.read("entry_points.txt"))
        and not one.provides(name.partition(".")[0])
        and _uses_a_gpu(one, survey)
        for module in _main_modules(one)
    ]


def is_vendors(installed: Installed) -> bool:
    """Whether a GPU vendor publishes it."""
    return any(installed.name.startswith(vendor.wheel_prefixes) for vendor in all_vendors())


def backends_of(libraries: Iterable[Library]) -> set[Backend]:
    """The vendors that these are tied to, as far as their headers tell."""
    return {name for one in libraries for name in Binary(one.path, 0, one.elf).backends}


def _uses_a_gpu(installed: Installed, survey: Survey) -> bool:
    if not installed.libraries:
        return False
    prefixes = tuple(prefix for vendor in all_vendors() for prefix in vendor.wheel_prefixes)
    inits = tuple(f"/{vendor.init_file}" for vendor in all_vendors() if vendor.init_file)
    return (
        any(
            dependency.name.startswith(prefixes) for dependency in survey.dependencies_of(installed)
        )
        or any(_SHIM.fullmatch(name) or name.endswith(inits) for name in installed.files)
        or bool(backends_of(filter(None, map(DiskFiles().find, installed.libraries))))
    )


def _main_modules(installed: Installed) -> list[str]:
    """The package that is named after the distribution, or else its public ones."""
    packages = set(packages_in(installed.files))
    folders = {m[1] for name in installed.files if (m := _EXTENSION_IN_A_FOLDER.fullmatch(name))}
    packages |= folders - {package.partition(".")[0] for package in packages}
    public = {package for package in packages if not package.startswith("_")}
    return sorted(public & {installed.name.replace("-", "_")} or public)
