"""Copying this machine's libraries into the wheel, where and as auditwheel would.

auditwheel itself refuses a wheel that needs a newer glibc than its newest policy.
"""

import os
import posixpath
import shutil
from collections.abc import Sequence
from pathlib import Path

from prodwheels.errors import InputError
from prodwheels.files import sha256_file
from prodwheels.linkage import DiskFiles, Library, Loader
from prodwheels.linkage.runtimes import OPENMP, unique_runtime
from prodwheels.linkage.system import configured_folders, library_path
from prodwheels.repair.unpack import WheelBinary


class Grafter:
    def __init__(self, distribution: str, extra_folders: Sequence[Path], scratch: Path) -> None:
        self.sources: dict[WheelBinary, Path] = {}
        self._folder = f"{distribution.replace('-', '_')}.libs"
        self._scratch = scratch
        self._names: dict[Library, str] = {}
        self._grafts: dict[str, WheelBinary] = {}
        self._links: dict[WheelBinary, dict[str, Library | None]] = {}
        # A binary's own search path comes first: it says what the binary was linked against.
        folders = [
            *(str(folder.absolute()) for folder in extra_folders),
            *filter(os.path.isabs, library_path(os.environ)),
            *configured_folders(),
        ]
        self._loader = Loader(DiskFiles(), system_path=list(dict.fromkeys(folders)))

    def find(self, needed_by: WheelBinary, name: str) -> Library | None:
        """The library that `needed_by` gets for `name` on this machine."""
        if needed_by not in self._links:
            load = self._loader.load(str(self.sources.get(needed_by, needed_by.file)))
            links = (link for link in load.links if link.needed_by is load.scope[0])
            self._links[needed_by] = {link.name: link.found for link in links}
        found = self._links[needed_by].get(name)
        if found and found.elf.problems:
            message = f"{found.path} is damaged: {found.elf.problems[0]}"
            raise InputError(message, "Install it again.")
        return found if found and found.elf.loadable else None

    def name_for(self, source: Library) -> str:
        """The hash keeps a graft apart from any other build that the process loads.

        The rest is the real file's name, as with auditwheel, so that its grafts are recognised.
        """
        if source not in self._names:
            stem, dot, rest = posixpath.basename(source.path).partition(".")
            mark = f"-{sha256_file(Path(source.path))[:8]}"
            self._names[source] = f"{stem.removesuffix(mark)}{mark}{dot}{rest}"
        return self._names[source]

    def graft(self, source: Library) -> WheelBinary:
        # Under a name of its own, OpenMP would start beside the copy that another package has
        # loaded. The second to start finds the thread already bound, and runs on one core.
        is_openmp = unique_runtime(source.name) in OPENMP and "/" not in source.name
        member = f"{self._folder}/{source.name if is_openmp else self.name_for(source)}"
        if member not in self._grafts:
            file = self._scratch / member
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source.path, file)
            self._grafts[member] = WheelBinary(member, source.elf, member, file)
            self.sources[self._grafts[member]] = Path(source.path)
        return self._grafts[member]
