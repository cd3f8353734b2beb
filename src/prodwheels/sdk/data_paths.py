"""Libraries that look for their data at an absolute path, as a distribution's MIOpen does.

Such a library is made to need a small one beside it, whose constructor sets the variable that
overrides the path. That serves every way of loading it: a preload, a search path, a C++ program.
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from prodwheels import process
from prodwheels.binary import Elf, read_elf
from prodwheels.errors import ProdwheelsError
from prodwheels.sdk.contents import Contents, DataFile, component, site_path
from prodwheels.sdk.dependencies import constant_strings
from prodwheels.sdk.inventory import Binary, Inventory
from prodwheels.sdk.prefix import DATA_LOCATOR, LLVM, Prefix, relocate

# Each names a folder.
_VARIABLES = {
    "MIOpen": "MIOPEN_SYSTEM_DB_PATH",
    "amd_comgr": "LLVM_PATH",
    "hipblaslt": "HIPBLASLT_TENSILE_LIBPATH",
    "hipsparselt": "ROCSPARSELT_TENSILE_LIBPATH",
    "rccl": "MSCCL_ALGO_DIR",
    "rocblas": "ROCBLAS_TENSILE_LIBPATH",
    "rocm_sysdeps_drm_amdgpu": "AMDGPU_ASIC_ID_TABLE_PATHS",
}
# ROCm's sources name it as a last resort, after looking beside the library.
_DEFAULT_PREFIX = "/opt/rocm/"
_CLANG = re.compile(rf"{LLVM}/bin/clang(-\d+)?")

_LOCATOR = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void locate(void) {
    char path[PATH_MAX + sizeof FOLDER];
    Dl_info self;
    if (dladdr((void *)locate, &self) && realpath(self.dli_fname, path)) {
        strcpy(strrchr(path, '/') + 1, FOLDER);
        setenv(VARIABLE, path, 0);
    }
}
"""


@dataclass(frozen=True)
class DataPath:
    library: Binary
    variable: str
    folder: str  # From site-packages.


def find_data_paths(contents: Contents, prefix: Prefix) -> list[DataPath]:
    """Find the absolute paths at which libraries look for their data.

    Also adds the data of foreign libraries to `contents`, and warns of paths with no cure.
    """
    prefixes = {"/usr/", f"/{prefix.path.relative_to(prefix.dpkg.root)}/"} - {_DEFAULT_PREFIX}
    found = []
    for library in contents.binaries:
        if not library.is_library or library.path.startswith(f"{LLVM}/"):
            continue
        variable = _VARIABLES.get(library.stem, "")
        is_read = variable and constant_strings(library, re.compile(variable.encode()))
        if library.foreign and is_read:
            folders = list(_add_foreign_data(library, contents, prefix))
        elif library.stem == "amd_comgr":
            folders = list(_clang_headers(library, contents))
        elif not library.foreign:
            folders = [one for at in sorted(prefixes) for one in _own_data(library, contents, at)]
        else:
            continue
        if folders and is_read:
            found.append(DataPath(library, variable, max(folders, key=lambda f: len(f[1]))[1]))
        elif folders:
            contents.warnings.append(
                f"{library.name} names {folders[0][0]}, and may not find the wheels' copy"
            )
    return found


def _paths_under(library: Binary, folder: str) -> list[str]:
    pattern = re.compile(re.escape(folder).encode() + rb"[\w./+-]*(?=\0)")
    return sorted({text.decode() for text in constant_strings(library, pattern)})


def _own_data(library: Binary, contents: Contents, start: str) -> Iterator[tuple[str, str]]:
    """Each absolute path to data that is named after the library, and its folder in the wheels."""
    for named in _paths_under(library, start):
        path = relocate(named.removeprefix(start)).rstrip("/")
        name = component(path).lower()
        if not name or name not in library.stem.lower():
            continue
        for data in contents.data:
            if data.package != "devel" and f"{data.path}/".startswith(f"{path}/"):
                folder = posixpath.dirname(path) if data.path == path else path
                yield named, site_path(data.package, folder)
                break


def _clang_headers(comgr: Binary, contents: Contents) -> Iterator[tuple[str, str]]:
    """The clang headers that comgr needs as it runs.

    A distribution's comgr takes stddef.h and the like from the system's clang, for hiprtc.
    """
    if any(data.path.startswith(f"{LLVM}/lib/clang/") for data in contents.data):
        for named in _paths_under(comgr, "/usr/include/clang/"):
            yield named, site_path("core", LLVM)


def _add_foreign_data(
    library: Binary, contents: Contents, prefix: Prefix
) -> Iterator[tuple[str, str]]:
    for named in _paths_under(library, "/usr/share/"):
        source, path = prefix.dpkg.root / named[1:], named.removeprefix("/usr/")
        if source.is_file() and ".." not in path:
            if path not in contents.packages_by_path():
                contents.data.append(DataFile(library.package, path, source.resolve()))
            yield named, site_path(library.package, posixpath.dirname(path))


def stage_locators(
    paths: list[DataPath],
    contents: Contents,
    inventory: Inventory,
    site: Path,
    warn: Callable[[str], None],
) -> list[Elf]:
    """Compile each library's locator under `site`, and note it in `contents.locators`."""
    made = []
    for data in paths:
        library, name = data.library, f"{DATA_LOCATOR}{data.library.stem}.so"
        path = posixpath.join(posixpath.dirname(library.path), name)
        output = site / site_path(library.package, path)
        folder = posixpath.relpath(site / data.folder, output.parent)
        try:
            _compile_locator(_c_compiler(inventory), data, output, folder)
        except ProdwheelsError as error:
            warn(
                f"{library.name} will find its data only where {data.variable} is set. "
                f"Install a C compiler to fix that: {error.message}"
            )
            continue
        contents.locators[library] = path
        with output.open("rb") as file:
            made.append(read_elf(file))
    return made


def _c_compiler(inventory: Inventory) -> Path:
    """Installing ROCm brings its clang, and need not bring a `cc`."""
    try:
        return process.find_program("cc", "Install gcc.")
    except ProdwheelsError:
        for binary in inventory.binaries:
            if _CLANG.fullmatch(binary.path):
                return binary.source
        raise


def _compile_locator(compiler: Path, data: DataPath, output: Path, folder: str) -> None:
    source = output.with_suffix(".c")
    output.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(_LOCATOR)
    command = [str(compiler), "-shared", "-fPIC", "-O1", "-s"]
    command += [f"-DVARIABLE={json.dumps(data.variable)}", f"-DFOLDER={json.dumps(folder)}"]
    command += [f"-Wl,-soname,{output.name}", source.name, "-o", output.name, "-ldl"]
    process.run(command, env=process.own_environment(), cwd=output.parent)
