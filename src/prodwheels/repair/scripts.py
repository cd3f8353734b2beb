"""Programs that a wheel installs into `bin`, from where no fixed path leads to site-packages."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from prodwheels import manylinux
from prodwheels.linkage import WheelFiles
from prodwheels.repair.model import RepairOptions
from prodwheels.repair.resolve import reached_directly
from prodwheels.repair.unpack import WheelBinary

_LAUNCHER = """\
#!python
# Starts a program that lives beside its libraries. Written by `prodwheels repair`.
import os
import sys

programs = (os.path.join(root, {path!a}) for root in sys.path)
os.execv(next(filter(os.path.isfile, programs)), sys.argv)
"""


def move_scripts(
    distribution: str, binaries: Sequence[WheelBinary], options: RepairOptions
) -> tuple[list[WheelBinary], dict[str, bytes]]:
    """The binaries once those that need it are in site-packages, and a launcher for each."""
    files = WheelFiles({own.path: own.elf for own in binaries})
    placed, launchers = [], {}
    for own in binaries:
        top, _, rest = own.member.partition("/")
        if top.endswith(".data") and rest.startswith("scripts/") and _lacks(own, files, options):
            path = f"{distribution.replace('-', '_')}.scripts/{posixpath.basename(rest)}"
            launchers[own.member] = _LAUNCHER.format(path=path).encode()
            placed.append(replace(own, path=path, member=path))
        else:
            placed.append(own)
    return placed, launchers


def _lacks(own: WheelBinary, files: WheelFiles, options: RepairOptions) -> bool:
    unreached = set(own.elf.needed) - set(reached_directly(files, own.path))
    return any(
        not manylinux.belongs_to_system(name) and not options.allows(name) for name in unreached
    )
