"""The prefix's CMake packages, made to work from the devel root."""

import codecs
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from prodwheels.sdk.contents import Contents, DataFile
from prodwheels.sdk.inventory import Inventory
from prodwheels.sdk.prefix import LLVM, MULTIARCH, MULTIARCH_CMAKE, Prefix, relocate, walk

# A package works out the prefix by climbing from its own folder, so it has to stay at its depth.
_ELSEWHERE = re.compile(
    rf"(?:{MULTIARCH_CMAKE}/|share/cmake/|{LLVM}/lib/cmake/(?=AMDDeviceLibs/))(.+/.+)"
)
_FORWARDER = """\
get_filename_component(_rocm_sdk_folder "${{CMAKE_CURRENT_LIST_DIR}}" REALPATH)
include("${{_rocm_sdk_folder}}/{}")
"""
# On Debian and Ubuntu, CMake first meets lib/cmake through a MULTIARCH link, a level too deep.
_AT_OWN_DEPTH = f"""\
if(CMAKE_CURRENT_LIST_FILE MATCHES "^(.*)/{MULTIARCH}/(cmake/.+)$")
  include("${{CMAKE_MATCH_1}}/lib/${{CMAKE_MATCH_2}}")
  return()
endif()
"""
_BYTE_ORDER_MARK = codecs.BOM_UTF8.decode("latin-1")  # CMake allows it only at the start.
# The others, such as LLVM's, have a prefix of their own inside the root.
_OF_THE_ROOT = re.compile(rf"(lib/cmake|share/cmake|{MULTIARCH_CMAKE})/.+\.cmake")
# What `install(EXPORT)` writes.
_PREFIX = "${_IMPORT_PREFIX}/"
_CHECKED_FILE = re.compile(
    r'^list\(APPEND \w*_import_check_files_for_\S+ "\$\{_IMPORT_PREFIX\}/([^"]+)" \)$',
    re.MULTILINE | re.IGNORECASE,
)
_INCLUDE_FOLDERS = re.compile(r'(?<=_INCLUDE_DIRECTORIES ")[^"\0]*(?=")')
_TARGET_PROPERTY = re.compile(r'\b(?:INTERFACE|IMPORTED)_[A-Z_]+ "[^"]*"')
_ABSOLUTE_PATH = re.compile(r'(?:(?<=[";:=,])|(?<=-[IL]))/(?:(?! -)[^";>,\0])+')
_FIXED_PREFIX = re.compile(r'^set\((\w+_PREFIX) "(/[^"$\0]*)"\)', re.M)
_SYSTEM_INCLUDE = re.compile(r"/usr/(include(?:/[\w+-]+)*)")
# CMake 4 refuses these.
_OLD_MINIMUM = re.compile(r"(?<=cmake_minimum_required\(VERSION )(2\.\d+|3\.[0-4])(\.\d+)*(?=[ )])")
_DEMANDED_TARGET = re.compile(r"if\(NOT TARGET ([\w-]+(::[\w-]+))\)\s*message\(FATAL_ERROR")
_INCLUDED = re.compile(r'^\s*include\( *"?\$\{CMAKE_CURRENT_LIST_DIR\}/([\w.+-]+)"? *\)', re.M)
_BLOCK = re.compile(r"^\s*(end)?(?:if|foreach|while|macro|function) *\(", re.M | re.I)
_LINKS_HIP = re.compile(r'INTERFACE_LINK_LIBRARIES "[^"]*(?<![\w-])hip::')
# hipfort names its dependencies by a variable.
_HAS_HIP = re.compile(r"find_(dependency|package) *\(\s*(hip[\s)]|\$)|add_library\(hip::", re.I)
_FIND_HIP = """
if(NOT TARGET hip::host AND (CMAKE_C_COMPILER_LOADED OR CMAKE_CXX_COMPILER_LOADED))
  find_package(hip CONFIG QUIET HINTS "${{CMAKE_CURRENT_LIST_DIR}}/{root}")
endif()
"""


def relocate_cmake(contents: Contents, inventory: Inventory, prefix: Prefix) -> None:
    packages: dict[str, dict[DataFile, str]] = {}
    for data in contents.data:
        if _OF_THE_ROOT.fullmatch(data.path):
            text = data.source.read_bytes().decode("latin-1")  # Any bytes come back unchanged.
            packages.setdefault(posixpath.dirname(data.path), {})[data] = text
    files = {data.path: data for data in contents.data}
    for texts in packages.values():
        for header in _system_headers("".join(texts.values()), prefix):
            files.setdefault(header.path, header)
    binaries = set(contents.binaries)
    shipped = {*files, *(binary.path for binary in binaries), *inventory.program_links}
    shipped |= {path for path, library in inventory.library_names.items() if library in binaries}
    shipped |= {str(folder) for path in shipped for folder in Path(path).parents}
    shipped |= inventory.folder_links.keys()

    for folder, texts in packages.items():
        whole = "".join(texts.values())
        imported = {relocate(path) for path in _CHECKED_FILE.findall(whole)}
        lost = _lost_include(folder, texts, shipped)
        if lost:
            contents.warnings.append(f"the CMake package {folder} is left out: it has no {lost}")
        if lost or (imported and imported.isdisjoint(shipped)):
            files = {
                path: data for path, data in files.items() if not path.startswith(f"{folder}/")
            }
            continue
        for data, text in texts.items():
            mended = _mended(data, text, whole, prefix, shipped)
            if mended != text and data.path in files:
                files[data.path] = replace(data, content=mended.encode("latin-1"))
    for data in list(_forwarders(files)):
        files.setdefault(data.path, data)
    contents.data = list(files.values())


def _mended(data: DataFile, text: str, package: str, prefix: Prefix, shipped: set[str]) -> str:
    """One file's text, given that of its whole `package`."""
    folder = posixpath.dirname(data.path)
    text = _naming_what_ships(_without_the_prefix(text, prefix, shipped), shipped)
    text = _climbing_to_the_prefix(text, folder, prefix, shipped)
    text = _OLD_MINIMUM.sub("3.5", _with_own_targets(text, package))
    if not _is_config(data):
        return text
    # hipBLASLt 7.1 passes HIP's targets on, and leaves finding them to its users.
    if _LINKS_HIP.search(package) and not _HAS_HIP.search(package):
        text += _FIND_HIP.format(root=posixpath.relpath("/", f"/{folder}"))
    if folder.startswith("lib/cmake/") and MULTIARCH in shipped:
        text = _AT_OWN_DEPTH + text.removeprefix(_BYTE_ORDER_MARK).removeprefix(_AT_OWN_DEPTH)
    return text


def _is_config(data: DataFile) -> bool:
    return data.path.endswith(("-config.cmake", "Config.cmake"))


def _lost_include(folder: str, texts: dict[DataFile, str], shipped: set[str]) -> str:
    """A file that the config cannot do without. Debian's origami 7.1 has none of its targets."""
    configs = "\n".join(text for data, text in texts.items() if _is_config(data))
    for match in _INCLUDED.finditer(configs):
        depth = sum(-1 if end else 1 for end in _BLOCK.findall(configs, 0, match.start()))
        if depth == 0 and f"{folder}/{match[1]}" not in shipped:
            return match[1]
    return ""


def _system_headers(text: str, prefix: Prefix) -> Iterator[DataFile]:
    """Those that a target passes on to its users, as rocm_smi does /usr/include/libdrm."""
    for entry in (one for found in _INCLUDE_FOLDERS.findall(text) for one in found.split(";")):
        match = _SYSTEM_INCLUDE.fullmatch(entry)
        root = prefix.dpkg.root / "usr" if match else prefix.path
        folder = match[1] if match else _inside(entry, prefix)
        if folder.startswith("include/") and (match or prefix.is_conda):
            for path in filter(Path.is_file, map(Path, sorted(walk(root / folder)))):
                yield DataFile("devel", str(path.relative_to(root)), path.resolve())


def _inside(entry: str, prefix: Prefix) -> str:
    """Where an absolute path is in the prefix, if it is. /opt/rocm is often a link."""
    path = Path(os.path.realpath(os.fsdecode(entry.encode("latin-1"))))
    is_inside = entry.startswith("/") and path.is_relative_to(prefix.path)
    return str(path.relative_to(prefix.path)) if is_inside else ""


def _without_the_prefix(text: str, prefix: Prefix, shipped: set[str]) -> str:
    """Targets may name the prefix outright, as conda's do, and users have no such folder."""

    def relative(match: re.Match[str]) -> str:
        inside = relocate(_inside(match[0], prefix))
        # An absent folder of headers is dropped next. Other such paths stay for `check` to name.
        if inside in shipped or inside.startswith("include/"):
            return posixpath.normpath(_PREFIX + os.fsencode(inside).decode("latin-1"))
        return match[0]

    if "_IMPORT_PREFIX" not in text or prefix.path == Path("/usr"):  # Users have that one.
        return text
    return _TARGET_PROPERTY.sub(lambda match: _ABSOLUTE_PATH.sub(relative, match[0]), text)


def _climbing_to_the_prefix(text: str, folder: str, prefix: Prefix, shipped: set[str]) -> str:
    """A package that was installed to an absolute folder sets its prefix outright."""
    system = os.fsencode(prefix.dpkg.root).decode("latin-1").rstrip("/")

    def climbing(match: re.Match[str]) -> str:
        inside = relocate(_inside(system + match[2], prefix))
        if inside not in shipped:
            return match[0]
        path = os.fsencode(posixpath.relpath(f"/{inside}", f"/{folder}")).decode("latin-1")
        line = f'get_filename_component({match[1]} "${{CMAKE_CURRENT_LIST_DIR}}/{path}" ABSOLUTE)'
        return f'{line}\nstring(APPEND {match[1]} "/")' if match[2].endswith("/") else line

    return _FIXED_PREFIX.sub(climbing, text)


def _naming_what_ships(text: str, shipped: set[str]) -> str:
    """One absent file or folder, such as hipSOLVER's Fortran library, fails a whole package."""

    def is_absent(entry: str) -> bool:
        path = posixpath.normpath(relocate(entry.removeprefix(_PREFIX)))
        return entry.startswith(_PREFIX) and "$" not in path and path not in shipped

    def folders(match: re.Match[str]) -> str:
        entries = (
            entry.replace("/usr/", _PREFIX, 1) if _SYSTEM_INCLUDE.fullmatch(entry) else entry
            for entry in match[0].split(";")
        )
        return ";".join(entry for entry in entries if not is_absent(entry))

    if "_IMPORT_PREFIX" not in text:
        return text
    text = _CHECKED_FILE.sub(lambda match: "" if is_absent(_PREFIX + match[1]) else match[0], text)
    return _INCLUDE_FOLDERS.sub(folders, text)


def _with_own_targets(text: str, package: str) -> str:
    """Fix a package config that demands a target which it does not define.

    ROCm 7.2's origami demands origami::origami of itself, and defines roc::origami.
    """
    for demanded, name in _DEMANDED_TARGET.findall(text):
        defined = re.findall(rf"add_library\(([\w-]+{name}) ", package)
        if defined and demanded not in defined:
            text = re.sub(rf"{demanded}(?![\w-])", defined[0], text)
    return text


def _forwarders(files: dict[str, DataFile]) -> Iterator[DataFile]:
    """Every package is in lib/cmake too, where `rocm-sdk path --cmake` and torch expect it."""
    for data in files.values():
        if match := _ELSEWHERE.fullmatch(data.path):
            path = f"lib/cmake/{match[1]}"
            text = _FORWARDER.format(posixpath.relpath(f"/{data.path}", f"/{path}/.."))
            content = text.encode() if path.endswith(".cmake") else None
            yield replace(data, path=path, content=content)
