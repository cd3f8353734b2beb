"""Which installed package a file came with: one of conda, pip, dpkg, apk or rpm."""

import csv
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from packaging.utils import canonicalize_name

from prodwheels import process
from prodwheels.environment.dpkg import Dpkg

_RPM_FORMAT = r"%{NAME} %{VERSION}-%{RELEASE} %{ARCH} %{EPOCHNUM}\n"
_OS_RELEASE = re.compile(r"""^(\w+)=["']?([^"'\n]*)""", re.MULTILINE)


class Owner(NamedTuple):
    name: str
    version: str
    url: str  # A package URL, such as pkg:deb/debian/libffi8@3.4.4-1.
    path: str  # The file, as the package names it.
    licences: Path | None = None  # The folder of its licence texts, where conda keeps one.


def package_url(kind: str, name: str, version: str, **qualifiers: str) -> str:
    """A purl. `kind` is its type, with the namespace if it has one."""
    query = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted(qualifiers.items()) if v)
    return f"pkg:{kind}/{quote(name, safe='')}@{quote(version, safe=':')}?{query}".rstrip("?")


class InstalledPackages:
    """The packages of the system at `root`, and of any environment that a file lies in."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root, self._dpkg = root, Dpkg(root)
        self._environments: dict[Path, dict[str, Owner]] = {}

    def owner(self, file: Path) -> Owner | None:
        """The package of a file, given by its real path. A damaged record names no package."""
        for folder in file.parents:
            if folder not in self._environments:
                owners = (*_pip_files(folder), *_conda_files(folder))
                self._environments[folder] = {owner.path: owner for owner in owners}
            if found := self._environments[folder].get(str(file.relative_to(folder))):
                return found
        if not file.is_relative_to(self._root):
            return None
        path = f"/{file.relative_to(self._root)}"
        return self._of_dpkg(path) or self._of_apk(path) or self._of_rpm(path)

    def _of_dpkg(self, path: str) -> Owner | None:
        package = self._dpkg.packages.get(self._dpkg.owner(path) or "")
        return self._of_system("deb", package.name, package.version, path) if package else None

    def _of_apk(self, path: str) -> Owner | None:
        fields: dict[str, str] = {}
        for line in _read(self._root / "lib/apk/db/installed").splitlines():
            key, _, fields[key] = line.partition(":")
            if key == "R" and f"/{fields.get('F')}/{fields['R']}" == path:
                name, version, machine = (fields.get(key, "") for key in "PVA")
                return self._of_system("apk", name, version, path, arch=machine)
        return None

    def _of_rpm(self, path: str) -> Owner | None:
        if not (rpm := self._rpm):
            return None
        command = [rpm, "--root", str(self._root), "-q", "--queryformat", _RPM_FORMAT, "-f", path]
        result = process.run(command, env=process.own_environment(), check=False)
        words = result.stdout.partition("\n")[0].split()
        if result.returncode or len(words) != 4:
            return None
        name, version, machine, epoch = words
        return self._of_system("rpm", name, version, path, arch=machine, epoch=epoch.lstrip("0"))

    @cached_property
    def _rpm(self) -> str | None:
        """rpm, if it has a database. Where it has none, as on Debian, a query would make one."""
        if not (rpm := shutil.which("rpm")):
            return None
        command = [rpm, "--eval", "%{_dbpath}"]
        folder = process.run(command, env=process.own_environment(), check=False).stdout.strip()
        return rpm if folder and any((self._root / folder.lstrip("/")).glob("*")) else None

    def _of_system(self, kind: str, name: str, version: str, path: str, **more: str) -> Owner:
        vendor, release = self._release.get("ID", "linux"), self._release.get("VERSION_ID")
        distro = f"{vendor}-{release}" if release else ""
        url = package_url(f"{kind}/{quote(vendor, safe='')}", name, version, distro=distro, **more)
        return Owner(name, version, url, path)

    @cached_property
    def _release(self) -> dict[str, str]:
        texts = (_read(self._root / folder / "os-release") for folder in ("etc", "usr/lib"))
        return dict(_OS_RELEASE.findall(next(filter(None, texts), "")))


def conda_licence_folders(prefix: Path) -> list[Path]:
    return sorted({owner.licences for owner in _conda_files(prefix) if owner.licences})


def _conda_files(prefix: Path) -> Iterator[Owner]:
    for path in sorted(prefix.glob("conda-meta/*.json")):
        with suppress(ValueError, LookupError, TypeError):
            record = json.loads(_read(path))
            name, version = record["name"], record["version"]
            # Not the channel: its address may hold a token.
            more = {key: record.get(key, "") for key in ("build", "subdir")}
            url = package_url("conda", name, version, **more)
            unpacked = record.get("extracted_package_dir")
            licences = Path(unpacked, "info/licenses") if unpacked else None
            yield from (Owner(name, version, url, str(file), licences) for file in record["files"])


def _pip_files(site: Path) -> Iterator[Owner]:
    for folder in sorted(site.glob("*-*.dist-info")):
        name, _, version = folder.stem.rpartition("-")
        name = canonicalize_name(name)
        url = package_url("pypi", name, version)
        with suppress(csv.Error):
            rows = csv.reader(_read(folder / "RECORD").splitlines())
            yield from (Owner(name, version, url, row[0]) for row in rows if row)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
