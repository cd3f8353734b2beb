"""The one model of the dynamic loader, over a set of wheels or over installed files.

What does load, and from where:

    Loader(WheelFiles({path: elf}), external=is_system_library).load("pkg/_C.so").missing

What would have to be preloaded, and in which order:

    closure(roots, by_name(provider_libraries)).libraries
"""

from prodwheels.linkage.files import DiskFiles, Files, Library, WheelFiles
from prodwheels.linkage.loader import (
    Link,
    Load,
    Loader,
    dependencies_first,
    is_relocatable,
    search_folders,
)
from prodwheels.linkage.providers import Closure, by_name, closure

__all__ = [
    "Closure",
    "DiskFiles",
    "Files",
    "Library",
    "Link",
    "Load",
    "Loader",
    "WheelFiles",
    "by_name",
    "closure",
    "dependencies_first",
    "is_relocatable",
    "search_folders",
]
