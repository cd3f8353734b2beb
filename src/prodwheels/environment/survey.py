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
from importlib.machinery import EXTENSION_SUFFIXES
print(json.dumps({"path": sys.path, "version": platform.python_version(), "prefix": sys.prefix,
                  "executable": sys.executable, "glibc": platform.libc_ver()[1],
                  "suffixes": EXTENSION_SUFFIXES}))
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
    def record(self) -> dict[str, tuple[str, str]]:
        """The hash and size that RECORD gives for each file, whether or not it is still there."""
        entries: dict[str, tuple[str, str]] = {}
        for line in self.read("RECORD").splitlines():  # One by one: a damaged line hides no other.
            with suppress(InvalidRecordEntry, csv.Error):
                entries |= {name: (hash_, size) for name, hash_, size in parse_record_file([line])}
        return entries

    @cached_property
    def files(self) -> tuple[str, ...]:
        """What its RECORD lists, relative to its root."""
        return tuple(self.record)

    def read(self, name: str) -> str:
        """The text of a file in its dist-info folder; empty if there is none."""
        path = self.info / name
        return path.read_text(errors="replace") if path.is_file() else ""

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
    extension_suffixes: tuple[str, ...] = ()

    def dependencies_of(self, installed: Installed) -> tuple[Dependency, ...]:
        return parse_requirements(installed.requires, python_markers(self.version)).dependencies

    @cached_property
    def owners(self) -> dict[str, Installed]:
        """Each installed library's distribution, by the library's real path."""
        listed = [(path, one) for one in self.distributions.values() for path in one.libraries]
        # Whoever has the file itself comes last, and so wins over whoever has a symlink to it.
        listed.sort(key=lambda item: not os.path.islink(item[0]))
        return {os.path.realpath(path): installed for path, installed in listed}

    def describe(self, path: str) -> str:
        """A library as "torch/lib/libc10.so (torch 2.9.0)", or by its path if no wheel has it."""
        path = os.path.realpath(path)
        if not (owner := self.owners.get(path)):
            return path
        inside = os.path.relpath(path, owner.info.parent.resolve())
        return f"{inside} ({owner.name} {owner.version})"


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
    suffixes = tuple(facts["suffixes"])
    return Survey(
        facts["executable"], facts["version"], facts["glibc"], distributions, prefix, suffixes
    )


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
