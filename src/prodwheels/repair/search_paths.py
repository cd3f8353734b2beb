"""The edits after which each binary finds what it needs with no help from the build machine.

A binary that is right as it is gets no edit, and so is copied without being compressed again.
"""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import replace

from prodwheels.binary import Elf
from prodwheels.errors import ProdwheelsError
from prodwheels.linkage import Library, Link, Loader, WheelFiles, is_relocatable
from prodwheels.patchelf import Edit
from prodwheels.repair.providers import Provided
from prodwheels.repair.resolve import Resolution, reached_directly
from prodwheels.repair.unpack import WheelBinary


def plan_edits(
    resolution: Resolution,
    grafts: Collection[WheelBinary],
    standalone: Sequence[WheelBinary],
    folders: Sequence[str],
) -> tuple[dict[WheelBinary, Edit], list[Link]]:
    """The edits, and the needs that no edit can serve.

    `standalone` files cannot count on the shim, so their search paths also lead into providers.
    """
    routes = {own: _Route(own, own in grafts, resolution) for own in resolution.own}
    provided = {library.path: library.elf for library in resolution.provided}
    by_path = {library.path: library for library in resolution.needs}

    def files() -> WheelFiles:
        return WheelFiles(provided | {own.path: routes[own].elf() for own in routes}, folders)

    planned = files()
    for own, route in routes.items():
        reached = reached_directly(planned, own.path)
        for name, need in resolution.needs[own].items():
            if isinstance(need, WheelBinary) and route.renamed.get(name, name) not in reached:
                route.lead_to(need)

    # Each round can uncover the needs of what the last one made reachable.
    while True:
        planned, progress, unserved = files(), False, []
        for root in standalone:
            for link in Loader(planned, external=resolution.is_external).load(root.path).missing:
                user = by_path[link.needed_by.path]
                # A provider cannot be edited, but it inherits the DT_RPATH of what loads it.
                route = routes[user if isinstance(user, WheelBinary) else root]
                name = route.original_name(link.name) if route.own is user else link.name
                if wanted := resolution.needs[user].get(name):
                    progress |= route.lead_to(wanted)
                    progress |= route.own is user and route.rename(name, wanted)
                unserved.append(link)
        if not progress:
            edits = {own: edit for own, route in routes.items() if (edit := route.edit())}
            return edits, unserved


class _Route:
    """One binary's dynamic section, as planned so far."""

    def __init__(self, own: WheelBinary, is_graft: bool, resolution: Resolution) -> None:
        self.own, elf = own, own.elf
        self._soname = posixpath.basename(own.path) if is_graft else None
        self._dropped = resolution.dropped.get(own, set())
        # A graft has moved, so not even its relative entries hold.
        self._entries = [] if is_graft else list(filter(is_relocatable, elf.runpath or elf.rpath))
        self._path_changed = any(
            any(entries) and entries != tuple(self._entries) for entries in (elf.rpath, elf.runpath)
        )
        self.renamed: dict[str, str] = {}
        for name, need in resolution.needs[own].items():
            if isinstance(need, WheelBinary):
                self.rename(name, need)
            elif isinstance(need, Provided) and need.asked_for_as(name) != name:
                self.renamed[name] = need.name

    def rename(self, name: str, need: Library) -> bool:
        """A search finds a library by its file's name, whatever its SONAME."""
        file_name = posixpath.basename(need.path)
        if self.renamed.get(name, name) == file_name:
            return False
        self.renamed[name] = file_name
        return True

    def original_name(self, name: str) -> str:
        return next((old for old, new in self.renamed.items() if new == name), name)

    def lead_to(self, need: Library) -> bool:
        """Add the folder of `need` to the search path. Returns whether that is a change."""
        if self.own.path.startswith("../") != need.path.startswith("../"):
            raise ProdwheelsError(
                f"{self.own.member} needs {posixpath.basename(need.path)}, but one is installed "
                "outside site-packages, so no relative path leads from it to the other",
                "Move the file out of the wheel's .data folder, into a package.",
            )
        folders = (posixpath.dirname(f"/{library.path}") for library in (need, self.own))
        relative = posixpath.relpath(*folders)
        entry = "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"
        if entry in self._entries and (self._path_changed or not self.own.elf.runpath):
            return False
        self._entries = list(dict.fromkeys([*self._entries, entry]))
        self._path_changed = True
        return True

    def elf(self) -> Elf:
        elf = self.own.elf
        needed = (self.renamed.get(name, name) for name in elf.needed if name not in self._dropped)
        elf = replace(elf, soname=self._soname or elf.soname, needed=tuple(needed))
        return replace(elf, rpath=tuple(self._entries), runpath=()) if self._path_changed else elf

    def edit(self) -> Edit | None:
        if not (self._path_changed or self.renamed or self._dropped or self._soname):
            return None
        return Edit(
            search_path=self._entries if self._path_changed else None,
            soname=self._soname,
            replace_needed=self.renamed,
            remove_needed=self._dropped,
        )
