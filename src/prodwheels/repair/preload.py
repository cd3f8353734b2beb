"""Which of the providers' libraries the shim loads, in which order, and for whom."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from prodwheels import manylinux
from prodwheels.linkage import Library, Loader, WheelFiles, dependencies_first
from prodwheels.repair.model import RepairOptions
from prodwheels.repair.providers import Provided, name_matcher
from prodwheels.repair.resolve import Resolution
from prodwheels.repair.unpack import WheelBinary
from prodwheels.wheelset.shim import Preload, Shim

# AMD's older layout has one such package for each GPU family, chosen when `rocm` is installed.
_FAMILY_PACKAGE = re.compile(r"(_rocm_sdk_libraries)\w*")


@dataclass(frozen=True)
class Preloading:
    shim: Shim
    clients: list[
        WheelBinary
    ]  # The libraries that need the shim to have run, even if through others.
    unserved: list[WheelBinary]  # Those that need something which the shim cannot load.
    left_out: dict[str, str]  # What it cannot load, and the missing name that is the reason.


def plan_preloading(
    distribution: str, resolution: Resolution, folders: Sequence[str], options: RepairOptions
) -> Preloading:
    libraries = [own for own in resolution.own if own.elf.kind == "shared"]
    needed_by = dict.fromkeys(resolution.requested, distribution)
    for library, needs in reversed(resolution.needs.items()):
        needed_by |= {need: library.path for need in needs.values() if isinstance(need, Provided)}
    order = dependencies_first(
        [*libraries, *resolution.requested], lambda library: resolution.needs[library].values()
    )
    wanted = [library for library in order if isinstance(library, Provided)]
    loader, loaded, left_out = _rehearse(wanted, resolution, folders)

    matchers = [name_matcher(pattern) for pattern in options.global_libraries]
    rows = [
        Preload(
            library.name,
            library.provider.name,
            _FAMILY_PACKAGE.sub(r"\1*", library.package),
            library.path.partition("/")[2],
            needed_by[library],
            any(matches(library.name) for matches in matchers),
        )
        for library in loaded
    ]
    shim = Shim(
        imports=tuple(dict.fromkeys(filter(None, (library.set_up_by for library in wanted)))),
        libraries=tuple(rows),
        versions={library.provider.name: str(library.provider.version) for library in loaded},
    )
    unserved = [
        own
        for own in libraries
        if any(
            isinstance(need, Provided) and not loader.named(need.asked_for_as(name))
            for name, need in resolution.needs[own].items()
        )
    ]
    users = _users_of(wanted, resolution)
    return Preloading(shim, [own for own in libraries if own in users], unserved, left_out)


def _rehearse(
    libraries: list[Provided], resolution: Resolution, folders: Sequence[str]
) -> tuple[Loader, list[Provided], dict[str, str]]:
    """Load them in the model of a machine with no GPU driver, where imports must still work."""

    def is_there(name: str) -> bool:
        return resolution.is_external(name) and name not in manylinux.DRIVER_LIBRARIES

    files = WheelFiles({library.path: library.elf for library in libraries}, folders)
    loader, loaded, left_out = Loader(files, external=is_there), [], {}
    for library in libraries:
        if missing := loader.rehearse(library.path).missing:
            left_out[library.name] = missing[0].name
        elif "/" in library.path:  # The shim finds a library by its package.
            loader.load(library.path)
            loaded.append(library)
    return loader, loaded, left_out


def _users_of(libraries: Iterable[Library], resolution: Resolution) -> set[Library]:
    users: dict[Library, list[Library]] = {}
    for library, needs in resolution.needs.items():
        for need in needs.values():
            users.setdefault(need, []).append(library)
    return set(dependencies_first(libraries, lambda library: users.get(library, ())))
