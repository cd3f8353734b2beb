"""What an interpreter has installed, learnt without importing any of it."""

import csv
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path

from installer.records import InvalidRecordEntry, parse_record_file
from packaging.utils import canonicalize_name

from prodwheels import process
from prodwheels.errors import InputError
from prodwheels.wheelset.requirements import Dependency, parse_requirements, python_markers

_ASK = """
import json, platform
print(json.dumps({"path": sys.path, "version": platform.python_version(), "prefix": sys.prefix,
                  "executable": sys.executable, "glibc": platform.libc_ver()[1]}))
"""
# Not by position: under PYTHONSAFEPATH, as in Bazel, the first entry is one that counts.
WITHOUT_CURRENT_FOLDER = "import sys; sys.path[:] = filter(None, sys.path)"
_LIBRARY = re.compile(r"\.so(\.\d[\w.]*)?$")


@dataclass(frozen=True, eq=False)
class Installed:
    """One distribution."""

    name: str
    version: str
    requires: tuple[str, ...]  # Its Requires-Dist lines.
    extras: tuple[str, ...]
    info: Path

    @cached_property
    def files(self) -> tuple[str, ...]:
        """What its RECORD lists, relative to its root, whether or not it is still there."""
        record = self.info / "RECORD"
        lines = record.read_text(errors="replace").splitlines() if record.is_file() else []
        names: list[str] = []
        for line in lines:  # One at a time, so that a damaged line hides no other.
            with suppress(InvalidRecordEntry, csv.Error):
                names += [name for name, _, _ in parse_record_file([line])]
        return tuple(names)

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
    prefix: Path

    def dependencies_of(self, installed: Installed) -> tuple[Dependency, ...]:
        return parse_requirements(installed.requires, python_markers(self.version)).dependencies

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
        command = [str(python), "-B", "-c", WITHOUT_CURRENT_FOLDER + _ASK]
        answer = process.run(command, env=os.environ, timeout=timeout).stdout
        facts = json.loads(answer.splitlines()[-1])
    except (process.ProcessError, ValueError, IndexError) as error:
        raise InputError(f"{python} does not work as Python: {error}", "Check --python.") from error
    distributions: dict[str, Installed] = {}
    for root in facts["path"]:
        # conda and Linux distributions still install many packages with an egg-info.
        for info in (
            *sorted(Path(root).glob("*.dist-info")),
            *sorted(Path(root).glob("*.egg-info")),
        ):
            installed = _read(info)
            distributions.setdefault(installed.name, installed)
    prefix = Path(facts["prefix"])
    return Survey(facts["executable"], facts["version"], facts["glibc"], distributions, prefix)


def _read(info: Path) -> Installed:
    name, _, version = info.stem.partition("-")
    requires: list[str] = []
    extras: list[str] = []
    if info.is_file() or any((info / file).is_file() for file in ("METADATA", "PKG-INFO")):
        distribution = PathDistribution(info)
        with suppress(UnicodeDecodeError):
            fields = distribution.metadata
            version = fields.get_all("Version", [version])[0]
            extras = fields.get_all("Provides-Extra", [])
            requires = distribution.requires or []
    return Installed(canonicalize_name(name), version, tuple(requires), tuple(extras), info)
