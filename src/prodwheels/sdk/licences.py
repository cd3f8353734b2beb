"""The licence texts of the files that a wheel ships."""

import os
import re
from collections.abc import Container, Iterable
from functools import cache, partial
from importlib import metadata
from pathlib import Path

from prodwheels.environment.origins import InstalledPackages
from prodwheels.resources import runtime_dir
from prodwheels.sdk.prefix import Prefix, walk

_LICENCE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# Debian's copyright files point to the long texts instead of repeating them.
_COMMON = re.compile(r"usr/share/common-licenses/(\w(?:[\w.-]*\w)?)")


def own_licence() -> dict[str, Path]:
    """prodwheels' licence, which covers the runtime."""
    path = runtime_dir().parent / "LICENSE"
    if not path.is_file():
        installed = metadata.files("prodwheels") or ()
        path = next(Path(file.locate()) for file in installed if file.match("licenses/LICENSE"))
    return {"prodwheels/LICENSE": path}


def find_licences(
    prefix: Prefix, sources: Iterable[Path], foreign: Container[Path]
) -> tuple[dict[str, Path], list[Path]]:
    """The texts, by name under .dist-info/licenses, and the sources for which none was found.

    ROCm's own texts do not cover the `foreign` libraries, even those that share its prefix.
    """
    packages, in_prefix = InstalledPackages(prefix.dpkg.root), _in_prefix(prefix)
    of_debian, of_conda = cache(partial(_of_debian_package, prefix)), cache(_of_conda_package)
    owners = {name: packages.owner(path) for name, path in in_prefix.items() if prefix.is_conda}
    found: dict[str, Path] = {}
    uncovered: list[Path] = []
    for source in sources:
        may_share, texts = source.is_relative_to(prefix.path), {}
        if package := prefix.dpkg.owner(source):
            texts = of_debian(package)
        elif may_share and prefix.is_conda and (owner := packages.owner(source)):
            own = (name for name, other in owners.items() if other and other.name == owner.name)
            texts = of_conda(owner.name, owner.licences) | {name: in_prefix[name] for name in own}
            may_share = False  # The prefix's other texts are other packages'.
        if not texts and may_share and source not in foreign:
            texts = in_prefix
        found |= texts
        uncovered += [] if texts else [source]
    return dict(sorted(found.items())), uncovered


def _of_conda_package(name: str, folder: Path | None) -> dict[str, Path]:
    """The package cache may be gone, or another user's."""
    if not folder or not os.path.isdir(folder):
        return {}
    paths = (Path(parent, file) for parent, _, files in os.walk(folder) for file in files)
    return {f"{name}/{p.relative_to(folder)}": p for p in paths if os.access(p, os.R_OK)}


def _of_debian_package(prefix: Prefix, package: str) -> dict[str, Path]:
    root = prefix.dpkg.root
    path = root / "usr/share/doc" / package / "copyright"
    if not path.is_file():
        return {}
    common = _COMMON.findall(path.read_text(errors="replace"))
    texts = {
        f"common-licenses/{name}": root / "usr/share/common-licenses" / name for name in common
    }
    return {f"{package}/copyright": path} | {n: text for n, text in texts.items() if text.is_file()}


def _in_prefix(prefix: Prefix) -> dict[str, Path]:
    paths = [Path(path) for folder in prefix.documentation() for path in walk(folder)]
    paths += [] if prefix.shared else prefix.path.iterdir()
    return {
        str(path.relative_to(prefix.path)).removeprefix("share/doc/"): path
        for path in paths
        if _LICENCE.search(path.name) and path.is_file()
    }
