"""Finds shared libraries in installed wheels, and loads them by full path.

This file is also copied, unchanged, into every repaired wheel. So it has no relative imports,
and since it runs on every `import torch`, it imports next to nothing: not even __future__,
hence the quoted annotations.
"""

import ctypes
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

_RTLD_DI_LINKMAP = 2
_PT_NOTE = 4
_BUILD_ID_MARK = b"\x03\0\0\0GNU\0"  # NT_GNU_BUILD_ID and its owner

_PROCESS = ctypes.CDLL(None)
_PROCESS.dlopen.restype = ctypes.c_void_p

# On `sys`, so that the copies of this file in several wheels warn once between them.
_warned: "set[str]" = vars(sys).setdefault("_preload_warnings", set())


def preload(
    libraries: "Sequence[tuple[str, str, str, str, str, bool]]",
    versions: "Mapping[str, str] | None" = None,
) -> "dict[str, ctypes.CDLL]":
    """Load `libraries`, listed dependencies first. Returns handles by SONAME, or ImportError.

    Each is (SONAME, distribution, top-level package, path in it, who needs it, load globally).
    `versions` has the version of each distribution that the caller was built with; another one
    gets a warning. Nothing is loaded until every file is found and every version compared.
    """
    folders: dict[tuple[str, str], str] = {}
    try:
        for _, distribution, package, path, needed_by, _ in libraries:
            # One folder for each distribution, so that two installed copies never mix.
            if (distribution, package) not in folders:
                folder = find_folder(package, path, needed_by, distribution)
                folders[distribution, package] = folder
                compare_version(folder, distribution, (versions or {}).get(distribution, ""))
            file_in(folders[distribution, package], path, needed_by, distribution)
        return {
            soname: load(f"{folders[distribution, package]}/{path}", soname, needed_by, is_global)
            for soname, distribution, package, path, needed_by, is_global in libraries
        }
    except OSError as error:
        raise ImportError(str(error)) from error


def package_folders(package: str) -> "Iterator[str]":
    """Every folder of a top-level package, the import system's choice first. Imports nothing.

    A name that ends in `*` stands for all packages that start with the rest of it.
    """
    stem = package.rstrip("*")
    if stem.isidentifier():
        yield from _importable_folders(stem)
    # Wheels that each carry the same `__init__.py` hide one another under separate roots.
    roots = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
    for root in roots:
        names = [stem] if stem == package else _names_in(root)
        folders = (f"{root}/{name}" for name in names if name.startswith(stem))
        yield from filter(os.path.isdir, folders)


def find_folder(package: str, path: str, needed_by: str, distribution: str) -> str:
    """The folder of `package` that holds the file `path`."""
    first = None
    for folder in package_folders(package):
        if os.path.isfile(f"{folder}/{path}"):
            return folder
        first = first or folder
    if first:
        raise _missing_file(first, path, needed_by, distribution)
    raise not_installed(package, path, needed_by, distribution)


def not_installed(package: str, path: str, needed_by: str, distribution: str) -> ImportError:
    return ModuleNotFoundError(
        f"{needed_by} needs {os.path.basename(path)} from {distribution}, which is not installed "
        f"(there is no package '{package}'). Install it: pip install {distribution}",
        name=package,
    )


def file_in(folder: str, path: str, needed_by: str, distribution: str) -> str:
    """The full path of a file that must exist."""
    if not os.path.isfile(f"{folder}/{path}"):
        raise _missing_file(folder, path, needed_by, distribution)
    return f"{folder}/{path}"


def installed_version(folder: str, distribution: str, likely: str = "") -> str:
    """The version of the distribution installed beside a package folder, if it left a record."""
    root, wanted = os.path.dirname(folder), _normalised(distribution)
    if likely and os.path.isdir(f"{root}/{wanted}-{likely}.dist-info"):
        return likely
    for name in _names_in(root):
        if name.endswith(".dist-info"):
            project, _, version = name[: -len(".dist-info")].partition("-")
            if _normalised(project) == wanted:
                return version
    return ""


def compare_version(folder: str, distribution: str, wanted: str) -> None:
    """Warn if the distribution that owns a package folder is not of the wanted version."""
    found = wanted and installed_version(folder, distribution, wanted)
    # As in a pin, a wanted version with no local part matches any.
    if found and wanted not in (found, found.partition("+")[0]):
        warn_once(
            f"{distribution} {wanted} is needed, but {found} is installed. "
            f"Fix it with: pip install {distribution}=={wanted}"
        )


def load(path: str, soname: str, needed_by: str, is_global: bool = False) -> ctypes.CDLL:
    """Load a library whose dependencies are loaded, unless its SONAME is in the process already.

    Asking again with `is_global` promotes a library that was loaded locally.
    """
    mode = os.RTLD_GLOBAL if is_global else os.RTLD_LOCAL
    # Asked of dlopen itself: a CDLL that fails still makes a class, which costs as much as a load.
    if address := _PROCESS.dlopen(os.fsencode(soname), mode | os.RTLD_NOW | os.RTLD_NOLOAD):
        handle = ctypes.CDLL(soname, handle=address)
        loaded = loaded_path(handle)
        if loaded != path and not _same_build(loaded, path):
            warn_once(
                f"{needed_by} needs {path}, but a different build of {soname} is already loaded "
                f"from {loaded}, and is used instead. "
                "Check LD_PRELOAD and what was imported first.",
                about=loaded,
            )
        return handle
    try:
        return ctypes.CDLL(path, mode)
    except OSError as error:
        raise OSError(f"{needed_by} needs {path}, which failed to load: {error}") from None


def loaded_path(handle: ctypes.CDLL) -> str:
    """The file that the dynamic loader mapped for a handle."""
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # struct link_map: an address, then the name
    _PROCESS.dlinfo(ctypes.c_void_p(handle._handle), _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    return os.fsdecode(link_map[1])


def warn_once(message: str, about: str = "") -> None:
    if (about or message) not in _warned:
        import warnings

        _warned.add(about or message)
        warnings.warn(message, stacklevel=3)


def _importable_folders(package: str) -> "list[str]":
    folders = getattr(sys.modules.get(package), "__path__", None)
    for finder in sys.meta_path if folders is None else ():
        spec = finder.find_spec(package, None) if hasattr(finder, "find_spec") else None
        if spec is not None:
            folders = spec.submodule_search_locations
            break
    return [os.path.abspath(folder) for folder in folders or ()]


def _names_in(folder: str) -> "list[str]":
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _normalised(distribution: str) -> str:
    return distribution.lower().replace("-", "_").replace(".", "_")


def _missing_file(folder: str, path: str, needed_by: str, distribution: str) -> FileNotFoundError:
    return FileNotFoundError(
        f"{needed_by} needs {os.path.basename(path)}, but {folder}/{path} does not exist. "
        f"Install the {distribution} that it was built with: "
        f"pip install --force-reinstall {distribution}"
    )


def _same_build(first: str, second: str) -> bool:
    """Whether two files are one build, even if one of them had its search path edited."""
    try:
        if os.path.samefile(first, second):
            return True
        ids = _build_id(first), _build_id(second)
        if all(ids):
            return ids[0] == ids[1]
        import filecmp

        return filecmp.cmp(first, second, shallow=False)
    except (OSError, ValueError, OverflowError):
        return False


def _build_id(path: str) -> bytes:
    def number(data: bytes, offset: int, size: int) -> int:
        return int.from_bytes(data[offset : offset + size], "little")

    with open(path, "rb") as file:
        header = file.read(64)
        table, entry_size, count = (
            number(header, 32, 8),
            number(header, 54, 2),
            number(header, 56, 2),
        )
        for index in range(count):
            file.seek(table + index * entry_size)
            segment = file.read(56)
            if number(segment, 0, 4) == _PT_NOTE:
                file.seek(number(segment, 8, 8))
                notes = file.read(min(number(segment, 32, 8), 4096))
                mark = notes.find(_BUILD_ID_MARK)
                if mark >= 8:
                    return notes[mark + 8 : mark + 8 + number(notes, mark - 4, 4)]
    return b""
