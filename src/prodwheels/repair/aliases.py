"""Making `dlopen("libx.so")` find libx.so.N.

The loader compares a name with the SONAME of each loaded library before it searches. So the shim
preloads an alias: a library with no code, whose SONAME is the bare name, that needs the real one.
That serves every caller, whatever its search path.
"""

import posixpath
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from prodwheels.binary.forwarder import HEADER_SIZE, alias_library, can_forward
from prodwheels.errors import InputError
from prodwheels.linkage import Library, dependencies_first
from prodwheels.manylinux import DRIVER_LIBRARIES
from prodwheels.repair.providers import Provided
from prodwheels.repair.unpack import WheelBinary
from prodwheels.wheelset.shim import Preload, shim_package

_BARE_NAME = re.compile(r"lib[\w+.-]+\.so")


@dataclass
class Aliases:
    files: dict[str, bytes] = field(default_factory=dict)  # By member name.
    rows: list[Preload] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    machine: str = ""


def is_bare_name(name: str) -> bool:
    return bool(_BARE_NAME.fullmatch(name))


def plan_aliases(
    distribution: str,
    wanted: Mapping[str, Library],
    needs: Mapping[Library, Mapping[str, Library]],
    preloaded: Container[str],
) -> Aliases:
    """Plan the libraries that make bare names work.

    `wanted` maps each bare name to its library. `preloaded` are the shim's SONAMEs.
    """
    aliases, package = Aliases(), shim_package(distribution)
    for name, target in wanted.items():
        closure = dependencies_first([target], lambda library: needs[library].values())
        if any(not DRIVER_LIBRARIES.isdisjoint(library.elf.needed) for library in closure) or any(
            isinstance(library, Provided) and library.name not in preloaded for library in closure
        ):
            aliases.warnings.append(
                f"{name} is not supplied: {target.name} cannot be preloaded on every machine"
            )
            continue
        aliases.files[f"{package}/{name}"] = _alias(name, target)
        aliases.rows.append(Preload(name, distribution, package, name, distribution, False))
        aliases.machine = target.elf.machine
    return aliases


def _alias(name: str, target: Library) -> bytes:
    if isinstance(target, Provided):
        # It is loaded by then. With no search path, every wheel's alias is the same file.
        provider, needed, search_path = target.provider, target.name, ""
        header = provider.reader.head(provider.files[target.path], HEADER_SIZE)
    else:
        assert isinstance(target, WheelBinary)
        folder, needed = posixpath.split(target.path)
        search_path = f"$ORIGIN/../{folder}".removesuffix("/")
        with target.file.open("rb") as file:
            header = file.read(HEADER_SIZE)
    if not can_forward(header):
        raise InputError(
            f"{name} cannot be supplied for {target.elf.machine}",
            f"Make the code open {target.name} instead.",
        )
    return alias_library(header, name, needed, search_path)
