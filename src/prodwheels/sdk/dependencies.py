"""What each binary needs, whether it says so in DT_NEEDED or asks dlopen for it."""

import mmap
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from prodwheels.linkage import DiskFiles, Library, Loader
from prodwheels.linkage.system import configured_folders
from prodwheels.manylinux import belongs_to_system
from prodwheels.sdk.inventory import Binary, Inventory
from prodwheels.sdk.prefix import DATA_LOCATOR, LLVM, Prefix

_SYSDEPS = "lib/rocm_sysdeps/lib"
# A process can hold only one of each, so these keep the SONAME that lets the loader share them.
_UNIQUE = re.compile(r"lib(LLVM|clang|[gi]?omp)\b|libiomp5")
_LIBRARY_NAME = re.compile(rb"lib[\w+.-]{1,100}\.so[.\d]*(?=\0)")
# Names that are put together at run time, or that a compiler may fold into instructions.
_ALSO_OPENS = {
    "amdhip64": ("amd_comgr", "hiprtc-builtins"),
    "hiprtc": ("amd_comgr", "hiprtc-builtins"),
    "hsa-runtime64": ("hsa-amd-aqlprofile64",),
}


def resolve_needs(inventory: Inventory, prefix: Prefix) -> None:
    """Fill in `needs`, and add the libraries from outside ROCm that manylinux does not promise."""
    known = _by_name(inventory)
    on_disk = _links_on_disk(inventory, prefix)
    for binary in inventory.binaries:  # It grows as foreign libraries are found.
        for name in binary.elf.needed:
            if belongs_to_system(name) or name.startswith(DATA_LOCATOR):
                continue
            library = on_disk.get((str(binary.source.resolve()), name))
            # Each Python brings its own libpython.
            if name not in known and library and not name.startswith("libpython"):
                place = _foreign_place(posixpath.basename(library.elf.soname or name))
                found = Binary(
                    Path(library.path), place, library.elf, is_library=True, foreign=True
                )
                known[name] = known.setdefault(found.elf.soname or name, found)
                if known[name] is found:
                    inventory.binaries.append(found)
            if name in known:
                binary.needs[name] = known[name]
            else:
                binary.missing.append(name)


def find_opens(inventory: Inventory) -> None:
    """Fill in `opens`: the libraries that ROCm's own binaries name in their constant strings."""
    known = _by_name(inventory)
    own = [b for b in inventory.binaries if not b.foreign and not b.path.startswith(f"{LLVM}/")]
    known |= {re.sub(r"\.so\..*", ".so", n): b for n, b in known.items() if b.foreign}
    for binary in own:
        binary.opens = {name: known[name] for name in _names_in(binary) if name in known}
        for library in inventory.binaries:
            if library.is_library and library.stem in _ALSO_OPENS.get(binary.stem, ()):
                binary.opens[library.name] = library


def needs_of(binary: Binary) -> Iterable[Binary]:
    return binary.needs.values()


def uses_of(binary: Binary) -> Iterable[Binary]:
    return [*binary.needs.values(), *binary.opens.values()]


def _by_name(inventory: Inventory) -> dict[str, Binary]:
    known = {posixpath.basename(path): b for path, b in inventory.library_names.items()}
    known |= {b.elf.soname or b.name: b for b in inventory.binaries if b.is_library}
    aliases = {posixpath.basename(path): real for path, real in inventory.aliases.items()}
    return {name: known[real] for name, real in aliases.items() if real in known} | known


def _links_on_disk(inventory: Inventory, prefix: Prefix) -> dict[tuple[str, str], Library]:
    """What the loader gives each file, by its real path, for each name that it needs."""
    folders = [*map(str, prefix.library_folders), *configured_folders(prefix.dpkg.root)]
    files = DiskFiles()
    links: dict[tuple[str, str], Library] = {}
    for binary in inventory.binaries:
        # A process for each, since a library may find a need only through its user's RPATH.
        for link in Loader(files, system_path=folders).load(str(binary.source)).links:
            if link.found and link.found.elf.loadable:
                links.setdefault((link.needed_by.path, link.name), link.found)
    return links


def _foreign_place(soname: str) -> str:
    if _UNIQUE.match(soname):
        return f"{LLVM}/lib/{soname}"
    # Under its own name, it would stand in for the user's copy (Python's libffi, say).
    return f"{_SYSDEPS}/librocm_sysdeps_{soname.removeprefix('lib')}"


def constant_strings(binary: Binary, pattern: re.Pattern[bytes]) -> list[bytes]:
    section = binary.elf.section(".rodata")
    if not section:
        return []
    with (
        binary.source.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image,
    ):
        return pattern.findall(image, section.offset, section.offset + section.size)


def _names_in(binary: Binary) -> list[str]:
    # A string need not start after a zero: the bytes before it may look like part of a name.
    texts = [text.decode() for text in constant_strings(binary, _LIBRARY_NAME)]
    return sorted({text[at.start() :] for text in texts for at in re.finditer("lib", text)})
