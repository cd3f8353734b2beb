"""Finds and preloads the libraries of the ROCm SDK wheels, with the interface of AMD's package.

This runs on every `import torch`, so it imports next to nothing, writes nothing, and never
initialises a GPU.
"""

import os
import sys

from . import _loader, _registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from ctypes import CDLL
    from pathlib import Path
    from re import Pattern

__all__ = ["__version__", "find_libraries", "initialize_process", "preload_libraries"]
__version__ = _registry.VERSION

# The compiler's are not advertised, but load for whoever names them.
_LIBRARIES = _registry.LIBRARIES | getattr(_registry, "COMPILER_LIBRARIES", {})
# By short name. Others seed it to substitute a library of their own.
_ALL_CDLLS: "dict[str, CDLL]" = {}
_loaded_locally: "set[str]" = set()
# By logical package: one folder for the life of the process, so that two installed SDKs never mix.
_folders: "dict[str, str]" = {}
_compared: "set[str]" = set()

# Names that AMD's package knows: where ours lacks one, the file is missing, not the name unknown.
_AMD_NAMES = """amd_comgr amd_smi amdhip64 hipblas hipblaslt hipdnn hipfft hipfile hiprand hiprtc
hipsolver hipsparse hipsparselt miopen origami rccl rocdecode rocjpeg rocm-openblas rocm_kpack
rocm_smi64 rocm_sysdeps_liblzma rocprofiler-sdk rocprofiler-sdk-roctx roctracer64 roctx64 rpp"""
_OPTIONAL_NAMES = ("rocdxg",)


def find_libraries(*shortnames: str) -> "list[Path]":
    """The file of each library, in the order given.

    Raises ModuleNotFoundError for an unknown name or a wheel that is not installed, and
    FileNotFoundError for a missing file.
    """
    from pathlib import Path

    caller = _caller()
    return [Path(_file(name, caller)) for name in _registered(shortnames, caller)]


_own_find_libraries = find_libraries


def preload_libraries(*shortnames: str, rtld_global: bool = True) -> None:
    """Load libraries in the order given, each after what it needs, and each only once."""
    caller = _caller()
    asked = [n for n in shortnames if n not in _ALL_CDLLS or (rtld_global and n in _loaded_locally)]
    if find_libraries is not _own_find_libraries:
        # A freezer's hook has moved the files, and it alone knows where.
        for name in asked:
            for found in find_libraries(name):
                _load(name, str(found), os.path.basename(found), caller, rtld_global)
        return
    asked = _registered(asked, caller)
    # Every file is found before the first is loaded: half a stack cannot be unloaded.
    steps = [
        (name, _file(name, needed_by), needed_by)
        for name, needed_by in _load_order(asked, caller).items()
    ]
    for name, path, needed_by in steps:
        _load(name, path, _LIBRARIES[name][2], needed_by, rtld_global and name in asked)


def initialize_process(
    *,
    preload_shortnames: "Iterable[str] | None" = None,
    rtld_global: bool = True,
    env_override: bool = True,
    check_version: "str | Pattern[str] | None" = None,
    fail_on_version_mismatch: bool = False,
    **kwargs: object,
) -> None:
    """Check the SDK's version, then preload the given libraries and ROCM_SDK_PRELOAD_LIBRARIES.

    `check_version` is a whole version in which `*` matches anything, or a compiled regex.
    """
    if check_version and (mismatch := _version_mismatch(check_version)):
        if fail_on_version_mismatch:
            raise RuntimeError(mismatch)
        import warnings

        warnings.warn(mismatch, stacklevel=2)
    if isinstance(preload_shortnames, str):
        preload_shortnames = _split(preload_shortnames)
    if preload_shortnames:
        preload_libraries(*preload_shortnames, rtld_global=rtld_global)
    if env_override and (names := _split(os.environ.get("ROCM_SDK_PRELOAD_LIBRARIES", ""))):
        try:
            preload_libraries(*names, rtld_global=rtld_global)
        except (ImportError, OSError) as error:
            raise RuntimeError(
                f"Could not preload ROCM_SDK_PRELOAD_LIBRARIES={','.join(names)}: {error}"
            ) from error


def _folder(logical: str) -> str:
    """A package's folder, or "" if it is not installed.

    A folder's name proves nothing: device wheels share it, and pip may leave it behind.
    """
    if not _folders.get(logical):
        package = _registry.PACKAGES[logical][1]
        libraries = [row[1] for row in _LIBRARIES.values() if row[0] == logical]
        holders = (
            folder
            for signs in (libraries, ["__init__.py"])
            for folder in _loader.package_folders(package)
            if any(os.path.isfile(f"{folder}/{sign}") for sign in signs)
        )
        _folders[logical] = next(holders, "")
    return _folders[logical]


def _file(name: str, needed_by: str) -> str:
    logical, path, _, _ = _LIBRARIES[name]
    distribution, package = _registry.PACKAGES[logical]
    if not (folder := _folder(logical)):
        raise _loader.not_installed(package, path, needed_by, distribution)
    if logical not in _compared:
        _loader.compare_version(folder, distribution, _registry.WHEEL_VERSION)
        _compared.add(logical)
    return _loader.file_in(folder, path, needed_by, distribution)


def _registered(names: "Iterable[str]", caller: str) -> "list[str]":
    registered = []
    for name in names:
        if name in _LIBRARIES:
            registered.append(name)
        elif name in _AMD_NAMES.split():
            raise FileNotFoundError(
                f"{caller} needs the rocm library '{name}', which the ROCm {__version__} wheels "
                "were built without. Build them again from a prefix that has it."
            )
        elif name not in _OPTIONAL_NAMES:
            raise ModuleNotFoundError(
                f"Unknown rocm library '{name}', asked for by {caller}. "
                f"This SDK has: {', '.join(_registry.LIBRARIES)}"
            )
    return registered


def _load_order(names: "list[str]", caller: str) -> "dict[str, str]":
    """Who needs each library that has to be loaded, dependencies first."""
    order: dict[str, str] = {}
    seen: set[str] = set()

    def visit(name: str, needed_by: str) -> None:
        if name not in seen:
            seen.add(name)
            _, _, soname, needs = _LIBRARIES[name]
            for need in needs:
                if need not in _ALL_CDLLS:
                    visit(need, f"{soname} (for {caller})")
            order[name] = needed_by

    for name in names:
        visit(name, caller)
    return order


def _load(name: str, path: str, soname: str, needed_by: str, is_global: bool) -> None:
    if os.environ.get("ROCM_SDK_VERBOSE") == "1":
        print(f"rocm_sdk: loading {path} for {needed_by}", file=sys.stderr)
    _ALL_CDLLS[name] = _loader.load(path, soname, needed_by, is_global)
    (_loaded_locally.discard if is_global else _loaded_locally.add)(name)


def _version_mismatch(wanted: "str | Pattern[str]") -> str:
    """What is installed that does not match, as a message; empty if all is well."""
    found = {"rocm": _registry.WHEEL_VERSION}
    for logical, (distribution, _) in _registry.PACKAGES.items():
        folder = logical != "devel" and _folder(logical)  # Nothing is loaded from devel.
        if folder and (version := _loader.installed_version(folder, distribution, found["rocm"])):
            found[distribution] = version
    wrong = [
        f"{distribution} {version}"
        for distribution, version in found.items()
        if not any(_matches(wanted, spelling) for spelling in _spellings(version))
    ]
    if not wrong:
        return ""
    pattern = wanted if isinstance(wanted, str) else wanted.pattern
    return (
        f"The program was compiled against a ROCm version matching '{pattern}', "
        f"but this environment has {', '.join(wrong)}. Install the version it was built with."
    )


def _spellings(version: str) -> "tuple[str, ...]":
    """A version in full, without the label that `prodwheels sdk` adds, and with no local part."""
    return version, version.rpartition(".pw")[0] or version, version.partition("+")[0]


def _matches(pattern: "str | Pattern[str]", version: str) -> bool:
    if not isinstance(pattern, str):
        return bool(pattern.match(version))
    head, star, rest = pattern.partition("*")
    if not star:
        return version == pattern
    tails = (version[start:] for start in range(len(head), len(version) + 1))
    return version.startswith(head) and any(_matches(rest, tail) for tail in tails)


def _split(names: str) -> "list[str]":
    return names.replace(",", " ").replace(";", " ").split()


def _caller() -> str:
    """The module that called into this one, for error messages."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "the program"))
