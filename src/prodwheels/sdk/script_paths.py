"""Scripts that load a library by its path in the prefix, as rocm-smi does."""

import posixpath
import re
from dataclasses import replace

from prodwheels.sdk.contents import Contents, DataFile
from prodwheels.sdk.inventory import Inventory
from prodwheels.sdk.prefix import MULTIARCH, relocate

# After `../`, so that the system's own folders are left alone.
_LIBRARY_PATH = re.compile(
    rf"(?<=\.\./)(?:{MULTIARCH}|lib64|lib)/lib[\w+-]+\.so(?:\.\d+)*(?![\w.])".encode()
)


def relocate_scripts(contents: Contents, inventory: Inventory) -> None:
    """Give them each library's path in the wheel, where it has one folder and one name."""
    shipped = set(contents.binaries)
    libraries = {path: lib for path, lib in inventory.library_names.items() if lib in shipped}

    def relocated(script: DataFile) -> DataFile:
        def shipped_path(match: re.Match[bytes]) -> bytes:
            library = libraries.get(relocate(match[0].decode()))
            is_beside = library and library.package == script.package
            return library.path.encode() if library and is_beside else match[0]

        text = script.source.read_bytes()
        changed = _LIBRARY_PATH.sub(shipped_path, text)
        return script if changed == text else replace(script, content=changed)

    contents.data = [relocated(data) if _is_script(data) else data for data in contents.data]
    # A Python package may have a copy of its library beside it, as amdsmi has.
    packages = {posixpath.dirname(d.path) for d in contents.data if d.path.endswith("/__init__.py")}
    contents.second_names = {
        path: library
        for path, library in libraries.items()
        if posixpath.dirname(path) in packages and path != library.path
    }


def _is_script(data: DataFile) -> bool:
    return data.content is None and data.path.endswith((".py", ".pl", ".pm", ".sh"))
