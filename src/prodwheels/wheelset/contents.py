"""What a wheel or a library holds, as a scan finds it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from prodwheels.binary import (
    Elf,
    KpackReference,
    Symbols,
    is_essential_data,
    kernel_data_name,
    tensile_index,
)
from prodwheels.targets import NO_GPU, Backend
from prodwheels.vendors import all_vendors, vendor_of_code
from prodwheels.wheelset.variant import Variant, variant_of

if TYPE_CHECKING:
    from packaging.tags import Tag
    from packaging.version import Version

    from prodwheels.archive import ArchiveProblem, Member
    from prodwheels.archive.directory import Directory
    from prodwheels.parts import Part


@dataclass
class GpuCode:
    """Code objects by target: gfx90a:xnack-, sm_90a for a cubin, compute_90 for PTX."""

    counts: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # Once expanded.
    # How many fat binaries, which is to say source files with kernels, have each list of targets.
    fat_binaries: dict[frozenset[str], int] = field(default_factory=dict)
    # Of those that lack a target, how many belong to each optional part, or to None: no kernels.
    optional: dict[tuple[frozenset[str], Part | None], int] = field(default_factory=dict)
    # The newest PTX ISA version of each compute_ target. The driver must know it to compile it.
    ptx_versions: dict[str, tuple[int, int]] = field(default_factory=dict)

    def add(self, fat_binary: list[tuple[str, int]], has_kernels: bool = True) -> None:
        for target, size in fat_binary:
            self.counts[target] = self.counts.get(target, 0) + 1
            self.sizes[target] = self.sizes.get(target, 0) + size
        if has_kernels:
            targets = frozenset(target for target, _ in fat_binary)
            self.fat_binaries[targets] = self.fat_binaries.get(targets, 0) + 1

    def note_ptx(self, target: str, version: tuple[int, int]) -> None:
        self.ptx_versions[target] = max(version, self.ptx_versions.get(target, version))

    def update(self, other: GpuCode) -> None:
        """Add the code of another file."""
        for target, count in other.counts.items():
            self.counts[target] = self.counts.get(target, 0) + count
            self.sizes[target] = self.sizes.get(target, 0) + other.sizes[target]
        for targets, count in other.fat_binaries.items():
            self.fat_binaries[targets] = self.fat_binaries.get(targets, 0) + count
        for target, version in other.ptx_versions.items():
            self.note_ptx(target, version)

    @property
    def runs(self) -> bool:
        """Whether it has, or has lost, kernels that a GPU would load."""
        return any(map(is_runnable, self.fat_binaries))


def is_runnable(targets: frozenset[str]) -> bool:
    """Link-time IR only feeds a library's own compiler. An empty bundle is code gone missing."""
    return not targets or any(not name.startswith(("lto_", "kind")) for name in targets)


class Unread(NamedTuple):
    """A part of a file that could not be read, because it is damaged or of an unknown kind."""

    path: str
    message: str
    damaged: bool


@dataclass(frozen=True, eq=False)
class Binary:
    path: str  # In the wheel.
    size: int
    elf: Elf
    digest: str = ""  # Equal for equal bytes.
    code: GpuCode = field(default_factory=GpuCode)
    code_backend: Backend | None = None
    kpack: KpackReference | None = None
    symbols: Symbols | None = None
    library_names: frozenset[str] = frozenset()  # In its strings.
    reads_kernel_data: bool = False
    evidence: tuple[tuple[str, tuple[Backend, ...]], ...] = ()  # Feature, on these backends.
    calls_dlopen: bool = False
    has_unguarded_avx: bool = False  # It uses AVX or later, and never tests the CPU.
    numpy_abi: int = 0  # The major version of the NumPy headers that it was built with, if any.
    # In its data, for its own code to load. `code` is what the runtime registers for it.
    embedded_code: GpuCode = field(default_factory=GpuCode)

    @property
    def code_objects(self) -> Mapping[str, int]:
        return self.code.counts

    @property
    def is_gpu_code(self) -> bool:
        """Whether it is itself a code object, such as a cubin."""
        return any(self.elf.machine == one.elf_machine for one in all_vendors())

    @property
    def backends(self) -> set[Backend]:
        names = (posixpath.basename(self.path), *self.elf.needed)
        found = {
            one.name
            for one in all_vendors()
            if any(name.startswith(one.runtime_libraries) for name in names)
            # With a static runtime, and in a scan that reads no GPU code, only the section tells.
            or (one.code_section and self.elf.section(one.code_section))
        }
        return found | ({self.code_backend} if self.code_backend else set())

    def to_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "size": self.size,
            "machine": self.elf.machine,
            "kind": self.elf.kind,
            "soname": self.elf.soname,
            "needed": list(self.elf.needed),
            "rpath": list(self.elf.rpath),
            "runpath": list(self.elf.runpath),
            "symbol_versions": {lib: list(v) for lib, v in self.elf.version_needs.items()},
            "code_objects": dict(self.code.counts),
            "code_sizes": dict(self.code.sizes),
            "embedded_code_objects": dict(self.embedded_code.counts),
            "kpack_search_paths": list(self.kpack.search_paths if self.kpack else ()),
        }


@dataclass(frozen=True, eq=False)
class KernelData:
    """GPU code outside any library: a folder of per-target files, or one file of code."""

    path: str
    code: GpuCode
    kpack: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # See `read_kpack`.
    essential: bool = False  # Its library has no other way to get these kernels.
    loose: bool = False  # Bare code objects or PTX, which only their content ties to a GPU.
    # In a folder of Tensile's, the targets that have an index; "" is one index for all.
    indexed: frozenset[str] | None = None

    def to_json(self) -> dict[str, Any]:
        return {"path": self.path, "code_objects": self.code.counts, "code_sizes": self.code.sizes}


@dataclass(frozen=True, eq=False)
class Contents:
    binaries: tuple[Binary, ...] = ()
    kernel_data: tuple[KernelData, ...] = ()
    unread: tuple[Unread, ...] = ()

    @property
    def backends(self) -> set[Backend]:
        spare = [data.code for data in self.kernel_data] + [b.embedded_code for b in self.binaries]
        return self.needed_backends or _owners(code for code in spare if code.runs) or {NO_GPU}

    @property
    def needed_backends(self) -> set[Backend]:
        """The vendors that it is made for. Loose or embedded code may be a sample, or a spare."""
        found = {backend for binary in self.binaries for backend in binary.backends}
        return found | _owners(data.code for data in self.kernel_data if not data.loose)

    @property
    def features(self) -> tuple[str, ...]:
        backends = self.backends
        proofs = (proof for binary in self.binaries for proof in binary.evidence)
        return tuple(sorted({name for name, on in proofs if not on or backends.intersection(on)}))

    def to_json(self) -> dict[str, Any]:
        return {
            "backends": sorted(self.backends),
            "features": list(self.features),
            "binaries": [binary.to_json() for binary in self.binaries],
            "kernel_data": [data.to_json() for data in self.kernel_data],
            "problems": [{"file": path, "message": message} for path, message in self.faults()],
        }

    @property
    def is_damaged(self) -> bool:
        return any(b.elf.problems for b in self.binaries) or any(u.damaged for u in self.unread)

    def faults(self) -> list[tuple[str, str]]:
        """Each file that is damaged or was not read whole, and why."""
        found = [(b.path, problem) for b in self.binaries for problem in b.elf.problems]
        return found + [(unread.path, unread.message) for unread in self.unread]


@dataclass(frozen=True, eq=False, kw_only=True)
class WheelReport(Contents):
    path: Path
    size: int
    name: str  # Normalised.
    version: Version
    tags: frozenset[Tag]
    requires: tuple[str, ...]
    extras: tuple[str, ...]
    members: tuple[Member, ...]
    sources: Mapping[str, bytes]  # The few text files that may tell what gets preloaded.
    problems: tuple[ArchiveProblem, ...]  # Of the archive.
    unreadable: tuple[ArchiveProblem, ...]  # Those of them that kept a member from being scanned.
    directory: Directory | None = None  # To open the wheel again at no cost.
    requires_python: str = ""
    # Those that each CMake or pkg-config file names.
    absolute_paths: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    entry_points: bytes = b""  # The text of entry_points.txt.

    @cached_property
    def variant(self) -> Variant:
        return variant_of(self.name, self.version, self.tags, self.needed_backends)

    @property
    def needed_backends(self) -> set[Backend]:
        """Also a vendor whose loose code objects are most of the wheel."""
        size = sum(member.size for member in self.members)
        return super().needed_backends | {
            one.name
            for one in all_vendors()
            if 2 * sum(b.size for b in self.binaries if b.elf.machine == one.elf_machine) > size
        }

    @property
    def is_damaged(self) -> bool:
        return bool(self.problems) or super().is_damaged

    def faults(self) -> list[tuple[str, str]]:
        return [(problem.member, problem.message) for problem in self.problems] + super().faults()

    def to_json(self) -> dict[str, Any]:
        return {
            "wheel": self.path.name,
            "name": self.name,
            "version": str(self.version),
            "size": self.size,
            "files": len(self.members),
            "requires": list(self.requires),
            **super().to_json(),
        }


def kernel_data_folders(files: Iterable[tuple[str, int]]) -> list[KernelData]:
    """The folders of files that are named after a GPU, from each file's path and size."""
    code: dict[str, GpuCode] = {}
    essential = set()
    indexed: dict[str, set[str]] = {}
    for path, size in files:
        if "TensileLibrary" in path and (index := tensile_index(path)):
            code.setdefault(index.folder, GpuCode())
            essential.add(index.folder)
            indexed.setdefault(index.folder, set()).add(index.target)
        if name := kernel_data_name(path):
            code.setdefault(name.folder, GpuCode()).add([(name.target, size)])
            if is_essential_data(path):
                essential.add(name.folder)
            if "TensileLibrary" in path:
                indexed.setdefault(name.folder, set())
    indexes = {path: frozenset(targets) for path, targets in indexed.items()}
    return [
        KernelData(path, code[path], essential=path in essential, indexed=indexes.get(path))
        for path in sorted(code)
    ]


def gather_loose_files(data: Iterable[KernelData]) -> list[KernelData]:
    """The same code, with each vendor's loose files as one entry, named after their folder."""
    kept: list[KernelData] = []
    loose: dict[frozenset[Backend], list[KernelData]] = {}
    for found in data:
        group = loose.setdefault(frozenset(_owners([found.code])), []) if found.loose else kept
        group.append(found)
    for files in loose.values():
        code = GpuCode()
        for file in files:
            code.update(file.code)
        folder = posixpath.commonpath([file.path for file in files])
        kept.append(KernelData(folder or ".", code, loose=True))
    return kept


def _owners(codes: Iterable[GpuCode]) -> set[Backend]:
    return {one.name for code in codes for name in code.counts if (one := vendor_of_code([name]))}


def installed_path(member: str) -> str:
    """Where a member lands, from site-packages, in a venv."""
    if ".data/" not in member:
        return member
    top, _, rest = member.partition("/")
    if not top.endswith(".data") or "/" not in rest:
        return member
    scheme, _, rest = rest.partition("/")
    places = {"purelib": "", "platlib": "", "scripts": "../../../bin/", "data": "../../../"}
    return places[scheme] + rest if scheme in places else member
