"""The wheels that may supply libraries. An SDK is gigabytes, so a binary is read only if asked."""

import posixpath
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from prodwheels.archive import Member, WheelReader
from prodwheels.binary import ParseBudget
from prodwheels.errors import InputError
from prodwheels.linkage import Library, by_name, search_folders
from prodwheels.repair.unpack import read_extracted
from prodwheels.scan import installed_path
from prodwheels.vendors import vendor_of_runtime_wheel
from prodwheels.wheelset.shim import read_shim, shim_package
from prodwheels.wheelset.wheel import metadata_of

_LIBRARY_NAME = re.compile(r"(.+?)\.so(\.\d[\w.]*)?")
_EXTENSION_MODULE = re.compile(r"\.(cpython-[\w-]+|abi3[\w-]*)\.so$")
# AMD's short names that are not the file's stem.
_SHORT_NAME_STEMS = {"hipdnn": "libhipdnn_backend"}


class Provider:
    def __init__(self, reader: WheelReader) -> None:
        self.reader, self.name, self.version = reader, reader.name, reader.version
        self.metadata = metadata_of(reader)
        unsafe = {problem.member for problem in reader.misplaced_members()}
        self.budget = ParseBudget(reader.path.stat().st_size)
        self.files = {installed_path(m.name): m for m in reader.members if m.name not in unsafe}
        self.library_files = {
            path: member
            for path, member in self.files.items()
            if _stem(path) and not path.startswith("../") and "/stubs/" not in path
        }
        self._stems = set(map(_stem, self.library_files))
        self._with_extensions = {
            path.partition("/")[0] for path in self.library_files if _EXTENSION_MODULE.search(path)
        }

    @property
    def is_rocm_sdk(self) -> bool:
        owner = vendor_of_runtime_wheel(self.name)
        return bool(owner and owner.runtime_is_repacked)

    def seems_to_have(self, name: str) -> bool:
        """Whether it has a library, judged by the names of its files alone."""
        return _stem(name) in self._stems

    def set_up_by(self, package: str) -> str | None:
        """The module to import, if `package` loads its own libraries, as torch does."""
        shim, init = shim_package(self.name), self.files.get(f"{package}/__init__.py")
        has_shim = f"{shim}/__init__.py" in self.files
        if self.is_rocm_sdk:
            return None
        if init and init.size and (has_shim or package in self._with_extensions):
            return package
        return shim if has_shim else None


@dataclass(frozen=True, eq=False)
class Provided(Library):
    provider: Provider

    @property
    def package(self) -> str:
        return self.path.partition("/")[0]

    @property
    def set_up_by(self) -> str | None:
        return self.provider.set_up_by(self.package)

    def asked_for_as(self, needed: str) -> str:
        """What a DT_NEEDED entry must say to mean this library."""
        return needed if needed in (self.name, posixpath.basename(self.path)) else self.name


class Providers:
    """Finds libraries in the given wheels.

    Answers each library name once: a process holds one library for each name.
    """

    def __init__(
        self, wheels: Sequence[Provider], users: Sequence[Library], scratch: Path, pool: Executor
    ) -> None:
        self.wheels, self._scratch, self._pool = wheels, scratch, pool
        self._machine = users[0].elf.machine if users else ""
        self._searched = {folder for user in users for folder in search_folders(user)}
        self._unread: dict[str, list[tuple[Provider, Member]]] = {}
        for provider in wheels:
            for path, member in provider.library_files.items():
                self._unread.setdefault(_stem(path), []).append((provider, member))
        self._by_name: dict[str, list[Provided]] = {}
        self._damage: dict[str, str] = {}  # By file name. It matters only if that is asked for.
        self._chosen: dict[str, Provided] = {}
        self._used: set[Provider] = set()

    def read_ahead(self, names: Iterable[str]) -> None:
        """Read the files that are likely to answer to these names, on every core."""
        self._read(map(_stem, names))

    def read_all(self) -> None:
        """The last resort: a SONAME need not resemble its file's name."""
        self._read(self._unread)

    def find(self, name: str) -> Provided | None:
        if name not in self._chosen:
            self.read_ahead([name])
            if name in self._damage:
                raise InputError(self._damage[name], "Download or build that wheel again.")
            if name not in self._by_name:
                self.read_all()
            if name not in self._by_name:
                return None
            self._chosen[name] = self._choose(name, self._by_name[name])
            self._used.add(self._chosen[name].provider)
        return self._chosen[name]

    def matching(self, pattern: str) -> list[Provided]:
        """Find libraries by name.

        By short name or glob; of a library's versions, the one in use or else the newest.
        """
        matches = name_matcher(pattern)
        self._read(
            stem
            for stem, files in self._unread.items()
            if matches(f"{stem}.so")
            or stem == _stem(pattern.rstrip("*").rstrip("."))
            or any(matches(posixpath.basename(member.name)) for _, member in files)
        )
        versions: dict[str, list[str]] = {}
        for name in sorted(filter(matches, self._by_name)):
            versions.setdefault(_stem(name), []).append(self._by_name[name][0].name)
        best = (
            max(names, key=lambda name: (name in self._chosen, version_numbers(name)))
            for names in versions.values()
        )
        return [found for name in best if (found := self.find(name))]

    def loaded_by(self, provider: Provider) -> set[str]:
        """The names that a provider brings into the process: its needs, and its shim's list."""
        self._read(map(_stem, provider.library_files))
        libraries = (library for found in self._by_name.values() for library in found)
        names = {name for one in libraries if one.provider is provider for name in one.elf.needed}
        shim = read_shim(provider.reader)
        return names.union(str(row.soname) for row in shim.libraries) if shim else names

    def short_names(self) -> set[str]:
        stems = (_stem(path) for provider in self.wheels for path in provider.library_files)
        return {stem.removeprefix("lib") for stem in stems}

    def _read(self, stems: Iterable[str]) -> None:
        files = [file for stem in list(stems) for file in self._unread.pop(stem, ())]
        files.sort(key=lambda file: -file[1].size)
        libraries = filter(None, self._pool.map(lambda file: self._library(*file), files))
        for name, found in by_name(libraries).items():
            self._by_name.setdefault(name, []).extend(
                library for library in found if isinstance(library, Provided)
            )

    def _library(self, provider: Provider, member: Member) -> Provided | None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            file = provider.reader.extract(member, Path(folder))
            elf = read_extracted(provider.reader, file, provider.budget)
        if elf and elf.problems:
            message = f"{provider.reader.path}: {member.name} is damaged: {elf.problems[0]}"
            self._damage[posixpath.basename(member.name)] = message
            return None
        if not elf or self._machine not in ("", elf.machine):
            return None
        return Provided(installed_path(member.name), elf, provider)

    def _choose(self, name: str, candidates: list[Provided]) -> Provided:
        def preference(library: Provided) -> tuple[object, ...]:
            return (
                library.elf.soname != name,
                # Another wheel may have a private copy, as triton has of CUPTI.
                posixpath.dirname(library.path) not in self._searched,
                library.provider not in self._used,  # Take the whole stack from one place.
                self.wheels.index(library.provider),
                posixpath.basename(library.path) != name,
                library.path.count("/"),
                library.path,
            )

        best = min(candidates, key=preference)
        for other in (library.provider for library in candidates):
            if other.name == best.provider.name and other.version != best.provider.version:
                raise InputError(
                    f"both {best.provider.reader.path.name} and {other.reader.path.name} "
                    f"provide {name}",
                    "Give --with only the one that the wheel was built against.",
                )
        return best


def name_matcher(pattern: str) -> Callable[[str], bool]:
    """Tests a SONAME against a glob, or against a short name such as `miopen`."""
    if re.search(r"\.so\b|[*?\[]", pattern):
        return lambda name: fnmatchcase(name, pattern)
    short = pattern.lower()
    stems = (short, f"lib{short}", _SHORT_NAME_STEMS.get(short))
    return lambda name: _stem(name).lower() in stems


def _stem(path: str) -> str:
    """`libfoo` for `lib/libfoo.so.1`; empty for what is not named like a shared library."""
    match = _LIBRARY_NAME.fullmatch(posixpath.basename(path))
    return match[1] if match else ""


def version_numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,18}", name.partition(".so")[2])]
