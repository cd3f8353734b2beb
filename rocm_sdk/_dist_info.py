"""The registry, under the names that code written for AMD's package reads."""

import os
from dataclasses import dataclass

from . import _folder, _registry

__version__ = _registry.VERSION

AVAILABLE_TARGET_FAMILIES = list(_registry.TARGETS)
DEFAULT_TARGET_FAMILY = next(iter(_registry.TARGETS), None)


@dataclass(frozen=True)
class PackageEntry:
    logical_name: str
    distribution: str
    platform_package: str
    is_target_specific: bool = False

    def get_py_package_name(self, target_family: str | None = None) -> str:
        return self.platform_package

    def get_dist_package_name(self, target_family: str | None = None) -> str:
        return self.distribution

    def has_py_package(self, target_family: str | None = None) -> bool:
        return self.folder() is not None

    def folder(self) -> str | None:
        """Where the package is installed, if it is."""
        return _folder(self.logical_name) or None


@dataclass(frozen=True)
class LibraryEntry:
    shortname: str
    package: PackageEntry
    posix_relpath: str
    so_pattern: str  # The exact name, so that no other file can match.
    soname: str
    dependencies: tuple[str, ...]
    dll_pattern: str = ""
    windows_relpath: str = "bin"
    optional: bool = False


ALL_PACKAGES = {name: PackageEntry(name, *entry) for name, entry in _registry.PACKAGES.items()}
ALL_LIBRARIES = {
    name: LibraryEntry(
        name, ALL_PACKAGES[package], os.path.dirname(path), os.path.basename(path), soname, needs
    )
    for name, (package, path, soname, needs) in _registry.LIBRARIES.items()
}


def determine_target_family() -> str:
    """ROCM_SDK_TARGET_FAMILY, or else the first GPU that the SDK serves, or else its default."""
    from ._gpus import detect_gpus

    chosen = os.environ.get("ROCM_SDK_TARGET_FAMILY", "").strip()
    candidates = [chosen] if chosen else [*detect_gpus(), *AVAILABLE_TARGET_FAMILIES]
    for candidate in candidates:
        if candidate.lower() in AVAILABLE_TARGET_FAMILIES:
            return candidate.lower()
    raise ValueError(
        f"This SDK has no code for {', '.join(candidates) or 'any GPU'}. "
        f"Set ROCM_SDK_TARGET_FAMILY to one of: {', '.join(AVAILABLE_TARGET_FAMILIES) or '(none)'}"
    )
