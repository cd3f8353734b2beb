"""A prefix's files sorted by kind, with one real file for each SONAME."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

from prodwheels.binary import Elf, FormatError, is_elf, read_elf
from prodwheels.errors import InputError
from prodwheels.manylinux import is_system_library
from prodwheels.sdk.prefix import ALIASES, MACHINE, Prefix, relocate

_LIBRARY = re.compile(r"lib.+?\.so(\.\d[\w.+-]*)?(?<!\.py)")
_VERSIONED_LIBRARY = re.compile(r"lib.+\.so(\.\d+)+")
# Libraries by name, but for the compiler to link or for users to choose instead of the usual one.
_VARIANT_FOLDER = re.compile(r"(^|/)(asan|lib-debug|lib-perf)/")
MEND_PREFIX = "Install that part of ROCm again."


@dataclass(eq=False)
class Binary:
    """A library, plugin or program for the host."""

    source: Path
    path: str  # In its platform package.
    elf: Elf
    is_library: bool = False
    foreign: bool = False  # Not ROCm's, but needed by it.
    needs: dict[str, "Binary"] = field(default_factory=dict)  # By DT_NEEDED name.
    opens: dict[str, "Binary"] = field(default_factory=dict)  # By the name given to dlopen.
    missing: list[str] = field(default_factory=list)
    package: str = "core"

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def stem(self) -> str:
        return self.name.removeprefix("lib").partition(".so")[0]


@dataclass
class Inventory:
    binaries: list[Binary] = field(default_factory=list)
    library_names: dict[str, Binary] = field(default_factory=dict)  # By every path it has.
    aliases: dict[str, str] = field(default_factory=dict)  # A forwarder's path -> its SONAME.
    program_links: dict[str, str] = field(default_factory=dict)  # Path -> the program's path.
    folder_links: dict[str, str] = field(default_factory=dict)
    data: dict[str, Path] = field(default_factory=dict)


def take_inventory(prefix: Prefix) -> Inventory:
    inventory, files = Inventory(folder_links=prefix.moved_folders()), prefix.files()
    # A program's own name comes before those that we give it.
    real_paths = {file: path for path, file in reversed(files.items()) if not file.is_symlink()}
    by_soname: dict[str, list[Binary]] = {}
    for path, source in files.items():
        real = source if source in real_paths else Path(os.path.realpath(source))
        name = posixpath.basename(path)
        if real.is_dir():
            if real.is_relative_to(prefix.path):
                inventory.folder_links[path] = relocate(f"{real.relative_to(prefix.path)}/")[:-1]
        elif not real.is_file() or _VARIANT_FOLDER.search(path):
            continue
        elif _LIBRARY.fullmatch(name) and (elf := _read_binary(real, name)):
            if elf.needed and not elf.sections and not elf.soname:
                inventory.aliases[path] = elf.needed[0]  # The prefix is an SDK that we made.
                continue
            soname = posixpath.basename(elf.soname or real.name)
            by_soname.setdefault(soname, []).append(Binary(real, path, elf, is_library=True))
        elif ".so" not in name and not os.access(real, os.X_OK):
            inventory.data[path] = real
        elif real_paths.get(real, path) != path and "bin/" in path:
            inventory.program_links[path] = real_paths[real]
        elif elf := _read_binary(real, name):
            inventory.binaries.append(Binary(real, path, elf))
        else:
            inventory.data[path] = real
    for soname, copies in by_soname.items():
        if not is_system_library(soname) and copies[0].elf.machine == MACHINE:
            library = max(copies, key=lambda copy: _preference(copy, soname))
            inventory.library_names.update({copy.path: library for copy in copies})
            library.path = posixpath.join(posixpath.dirname(library.path), soname)
            inventory.binaries.append(library)
    for path, soname in inventory.aliases.items():
        if posixpath.dirname(path) != ALIASES and soname in by_soname:
            inventory.library_names[path] = inventory.library_names[by_soname[soname][0].path]
    inventory.binaries = [binary for binary in inventory.binaries if binary.elf.machine == MACHINE]
    if not inventory.library_names:
        raise InputError(
            f"{prefix.path} holds no ROCm library for {MACHINE}",
            "Give the folder above ROCm's lib folder, as in /opt/rocm.",
        )
    return inventory


def version_key(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name.partition(".so")[2])]


def _preference(copy: Binary, soname: str) -> tuple[int, bool, list[int]]:
    """Rank files with one SONAME: first the one that the loader would find, then the newest."""
    return -copy.path.count("/"), copy.name == soname, version_key(copy.name)


def _read_binary(path: Path, name: str) -> Elf | None:
    """Read a host binary.

    None for a script, a static program, GPU code or detached debug information.
    """
    with path.open("rb") as file:
        try:
            if not (is_elf(file) or _VERSIONED_LIBRARY.fullmatch(name)):
                return None
            elf = read_elf(file)
        except FormatError as error:
            raise InputError(f"{path} is damaged: {error.message}", MEND_PREFIX) from error
    if elf.problems and elf.machine == MACHINE:
        raise InputError(f"{path} is damaged: {elf.problems[0]}", MEND_PREFIX)
    return elf if elf.loadable else None
