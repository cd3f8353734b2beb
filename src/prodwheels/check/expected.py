"""Whether the set was meant to supply a library that a file needs, or left it to the system."""

import posixpath
import re
from functools import lru_cache

from prodwheels.check.install import Install
from prodwheels.linkage import Library, Link, Load, search_folders
from prodwheels.scan import WheelReport

# The hash that auditwheel and its like put into the name of a library that they copy in. No date.
_HASH = re.compile(r"[-.](?!20[012]\d[01]\d[0-3]\d)[0-9a-f]{8}(?=[-.])")


def is_grafted(name: str) -> bool:
    return bool(_HASH.search(name))


def own_libraries(install: Install, wheel: WheelReport) -> set[Library]:
    """A wheel's shared objects, less the dependencies that a repair copied in.

    With only such copies, its own are those that its code looks for by the name before the hash.
    """
    shared = {library for library in install.libraries[wheel] if library.elf.kind == "shared"}
    own = {library for library in shared if not is_grafted(library.name)}
    return own or {library for library in shared if _is_sought_by_stem(wheel, library.name)}


def _is_sought_by_stem(wheel: WheelReport, name: str) -> bool:
    stem = re.escape(_HASH.split(name)[0].encode(errors="replace"))
    return any(map(re.compile(rb"""["'/]%s[-*]*["'*]""" % stem).search, wheel.sources.values()))


@lru_cache(maxsize=4096)
def stem_of(name: str) -> str:
    """`gomp` for libgomp-a34b3233.so.1."""
    return _HASH.sub("", posixpath.basename(name)).partition(".")[0].removeprefix("lib").lower()


def shipped(install: Install, link: Link) -> list[Library]:
    """The files of the set that would do for a need."""
    candidates = install.providers.get(posixpath.basename(link.name), ())
    return [other for other in candidates if other.elf.machine == link.needed_by.elf.machine]


def other_versions(install: Install, name: str) -> list[str]:
    start = f"{name.partition('.so')[0]}.so"
    return sorted(n for n in install.providers if n.startswith(start) and n != name)


def requirements_named_after(
    install: Install, wheel: WheelReport, name: str, extras: frozenset[str] | None
) -> list[str]:
    """Of all that `wheel[extras]` requires: nvidia-cuda-cupti for libcupti."""
    stem = stem_of(name)
    return [
        need.name
        for other, extra in install.requested(wheel, extras)
        for need in install.needs[other]
        if extra in need.under and (stem in need.name.split("-")[1:] or need.name == f"lib{stem}")
    ]


def is_named_after(install: Install, wheel: WheelReport, name: str) -> bool:
    """Whether a library's name starts as the wheel's package does, or as its other libraries do."""
    own = (lib.name for lib in install.libraries[wheel] if lib not in install.extensions)
    names = (wheel.name, *install.packages[wheel], *(one for one in own if not is_grafted(one)))
    return _first_word(name) in set(map(_first_word, names)) - {""}


def is_expected(install: Install, wheel: WheelReport, load: Load, link: Link) -> bool:
    """Whether what `link` lacks should have come with `wheel`, in it or in one that it requires."""
    extras = install.asked_extras[wheel]
    if found := shipped(install, link):
        return not {install.wheel_of[one] for one in found}.isdisjoint(
            install.pulled_in(wheel, extras)
        )
    if other_versions(install, link.name):
        return False  # It is the alternative for another release of that library.
    return (
        is_named_after(install, wheel, link.name)
        or bool(requirements_named_after(install, wheel, link.name, extras))
        or _has_an_idle_search_path(install, wheel, load, link.needed_by)
    )


def _has_an_idle_search_path(
    install: Install, wheel: WheelReport, load: Load, library: Library
) -> bool:
    """A search path into a folder of the wheel, where nothing is found, was for what is missing."""
    used = {posixpath.dirname(one.path) for one in load.scope}
    inside = [
        folder
        for folder in search_folders(library)
        if folder.partition("/")[0].removesuffix(".libs") in install.packages[wheel]
        and folder != posixpath.dirname(library.path)
    ]
    return bool(inside) and used.isdisjoint(inside)


def _first_word(name: str) -> str:
    return re.split("[-_]", stem_of(name).lstrip("_"))[0]
