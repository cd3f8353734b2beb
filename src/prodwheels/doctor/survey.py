"""What an interpreter has installed, learnt without importing any of it."""

import csv
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from prodwheels import process
from prodwheels.errors import InputError

_ASK = """
import json, platform, sys
print(json.dumps({"path": sys.path[1:], "version": platform.python_version(),
                  "executable": sys.executable, "glibc": platform.libc_ver()[1]}))
"""
_LIBRARY = re.compile(r"\.so(\.\d[\w.]*)?$")


@dataclass(frozen=True, eq=False)
class Installed:
    """One distribution."""

    name: str
    version: str
    requires: tuple[Requirement, ...]
    extras: tuple[str, ...]
    info: Path

    @cached_property
    def files(self) -> tuple[str, ...]:
        """What its RECORD lists, relative to its root, whether or not it is still there."""
        record = self.info / "RECORD"
        lines = record.read_text(errors="replace").splitlines() if record.is_file() else []
        return tuple(row[0] for row in csv.reader(lines) if row)

    @cached_property
    def libraries(self) -> tuple[str, ...]:
        return tuple(f"{self.info.parent}/{name}" for name in self.files if _LIBRARY.search(name))

    def provides(self, module: str) -> bool:
        path = module.replace(".", "/")
        return any(name.startswith((f"{path}/", f"{path}.")) for name in self.files)

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"


@dataclass(frozen=True)
class Survey:
    executable: str
    version: str
    glibc: str
    distributions: Mapping[str, Installed]  # The copy of each that comes first on sys.path.

    @cached_property
    def owners(self) -> dict[str, Installed]:
        """Each installed library's distribution, by the library's real path."""
        return {
            os.path.realpath(library): installed
            for installed in self.distributions.values()
            for library in installed.libraries
        }


def survey(python: Path, timeout: float) -> Survey:
    try:
        answer = process.run([python, "-c", _ASK], env=os.environ, timeout=timeout).stdout
        facts = json.loads(answer.splitlines()[-1])
    except (process.ProcessError, ValueError, IndexError) as error:
        raise InputError(f"{python} does not work as Python: {error}", "Check --python.") from error
    distributions: dict[str, Installed] = {}
    for root in facts["path"]:
        for info in sorted(Path(root).glob("*.dist-info")):
            installed = _read(info)
            distributions.setdefault(installed.name, installed)
    return Survey(facts["executable"], facts["version"], facts["glibc"], distributions)


def _read(info: Path) -> Installed:
    name, _, version = info.name.removesuffix(".dist-info").partition("-")
    distribution, requires = PathDistribution(info), []
    has_metadata = (info / "METADATA").is_file()
    for line in (distribution.requires or ()) if has_metadata else ():
        try:
            requires.append(Requirement(line))
        except InvalidRequirement:
            continue  # pip would not have honoured it either.
    extras = distribution.metadata.get_all("Provides-Extra", []) if has_metadata else []
    return Installed(canonicalize_name(name), version, tuple(requires), tuple(extras), info)
