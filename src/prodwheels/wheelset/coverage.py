"""Which GPUs each library and each folder of kernel data serves."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Literal, NamedTuple

from prodwheels.binary import short_name
from prodwheels.parts import Part, part_of
from prodwheels.targets import Backend, Target
from prodwheels.vendors import vendor, vendor_of_code
from prodwheels.vendors.base import DriverNeed
from prodwheels.wheelset.contents import Binary, GpuCode, KernelData

_MAX_LISTS_COMPARED = 256
# Kernels in files of their own, which is how a library comes to have none, are ROCm's way.
_OF_LOOSE_KERNELS = "rocm"

FatBinaries = Counter[frozenset[str]]  # How many have each list of targets.


@dataclass(frozen=True)
class Cover:
    """How one library or folder of kernel data serves one target."""

    status: Literal["full", "partial", "none"]
    code: tuple[str, ...]  # The kinds of code that run on the target.


@dataclass(frozen=True)
class GpuCodeFile:
    """A library, or a folder of kernel data, with all the code that an install has for it."""

    source: Binary | KernelData
    backend: Backend
    code: GpuCode
    part: Part | None = None
    lacks: str = ""  # Files that it cannot do without, and that no wheel has for any target.
    readers: tuple[Binary, ...] = ()  # For kernel data, the libraries that it is named after.

    @property
    def is_library(self) -> bool:
        return isinstance(self.source, Binary)

    @property
    def only_speeds_up(self) -> bool:
        """Whether it is data that its library can do without, as MIOpen's databases are."""
        return isinstance(self.source, KernelData) and not self.source.essential

    def cover(self, target: Target) -> Cover:
        return cover(self.code, target, self.source.path, self.is_library)


class Shortfall(NamedTuple):
    """What one file lacks for one target. The first two are essential."""

    everything: bool
    fat_binaries: FatBinaries
    parts: tuple[Part, ...]


def gpu_code_files(
    libraries: Mapping[str, Binary],
    data: Sequence[tuple[str, KernelData]],
    parts: Sequence[Part] | None = None,
) -> list[GpuCodeFile]:
    """Put together the GPU code of an install. Each library and data has its installed path."""
    files = [
        file
        for path, binary in libraries.items()
        if (file := _library_file(path, binary, data, part_of(path, parts)))
    ]
    folders: dict[str, GpuCodeFile] = {}  # Device wheels each add their files to the same folder.
    for path, found in data:
        owner = vendor_of_code(found.code.counts)
        if owner and not found.kpack:
            if path not in folders:
                steps = path.lower().split("/")
                readers = tuple(b for name, b in libraries.items() if short_name(name) in steps)
                part = part_of(path, parts)
                folders[path] = GpuCodeFile(found, owner.name, GpuCode(), part, readers=readers)
            folders[path].code.add(list(found.code.sizes.items()))
    return [*files, *folders.values()]


def shortfall(
    file: GpuCodeFile, target: Target, is_required: Callable[[Part], bool] = lambda part: False
) -> Shortfall:
    """Judge a file for a target: the one rule for essential code and optional parts."""
    status = "none" if file.lacks else file.cover(target).status
    if status == "full":
        return Shortfall(False, Counter(), ())
    if part := file.part:
        # A library that came without its data fails on the very GPUs that it is made for.
        is_broken = part.needs_data and file.lacks and part.is_meant_for(target.base)
        if not (is_broken or is_required(part)):
            return Shortfall(False, Counter(), (part,))
    if status == "none":
        return Shortfall(True, Counter(), ())
    missing, absent = _gaps(file.code, target), []
    for (targets, part), count in file.code.optional.items():
        if targets in missing and not (part and is_required(part)):
            missing[targets] -= count
            absent += [part] if part else []
    return Shortfall(False, +missing, tuple(dict.fromkeys(absent)))


def cover(code: GpuCode, target: Target, file: str, is_library: bool = True) -> Cover:
    running = tuple(name for name in code.counts if target.serves(name))
    if not any(not targets.isdisjoint(running) for targets in code.fat_binaries):
        return Cover("none", ())
    is_even = not is_library or vendor(target.backend).is_own_library(posixpath.basename(file))
    return Cover("full" if is_even or not _gaps(code, target) else "partial", running)


def serves(codes: Iterable[str], target: Target) -> bool:
    """Whether any of these code objects runs on the target."""
    return any(map(target.serves, codes))


def driver_needed(code: GpuCode, target: Target) -> DriverNeed | None:
    """The oldest driver that compiles the PTX which a GPU falls back on; None if it needs none."""
    versions = []
    for targets in code.fat_binaries:
        running = [name for name in targets if target.serves(name)]
        if running and all(name in code.ptx_versions for name in running):
            versions.append(min(code.ptx_versions[name] for name in running))
    return vendor(target.backend).driver_for_ptx(max(versions)) if versions else None


def gaps_are_faults(file: GpuCodeFile) -> bool:
    """Whether fat binaries that lack a target are a slip, and not the library's design."""
    lists = list(general_fat_binaries(file.code))
    pairs = combinations(lists[:_MAX_LISTS_COMPARED], 2)
    is_split_by_gpu = len(lists) > 2 and any(one.isdisjoint(other) for one, other in pairs)
    return not (is_split_by_gpu and vendor(file.backend).picks_kernels_at_run_time)


def general_fat_binaries(code: GpuCode) -> FatBinaries:
    """Those that are meant for every GPU."""
    return Counter(
        {
            targets: count
            for targets, count in code.fat_binaries.items()
            if _is_runnable(targets) and not (targets and all(map(is_special, targets)))
        }
    )


def is_special(code: str) -> bool:
    """Whether code is for one GPU or family on purpose, as sm_90a and sm_100f are."""
    owner = vendor_of_code([code])
    return bool(owner and owner.is_special(code))


def usual_targets(code: GpuCode) -> list[Target]:
    """The GPUs that a library was built for: those that half its source files have code for."""
    optional: FatBinaries = Counter()
    for (targets, _), count in code.optional.items():
        optional[targets] += count
    lists = general_fat_binaries(code) - optional or Counter(code.fat_binaries)
    votes = Counter[Target]()
    for targets, count in lists.items():
        votes.update(dict.fromkeys(named_targets(targets), count))
    return in_order(target for target, count in votes.items() if 2 * count >= lists.total())


def named_targets(codes: Iterable[str]) -> list[Target]:
    """The GPUs that code objects are named after. Generic code names none."""
    found = (owner.target_of(code) for code in codes if (owner := vendor_of_code([code])))
    return in_order(filter(None, found))


def in_order(targets: Iterable[Target]) -> list[Target]:
    return sorted(set(targets), key=lambda t: (t.backend, len(t.base), str(t)))


def _gaps(code: GpuCode, target: Target) -> FatBinaries:
    general = general_fat_binaries(code).items()
    return Counter({targets: count for targets, count in general if not serves(targets, target)})


def _is_runnable(targets: frozenset[str]) -> bool:
    """Link-time IR only feeds a library's own compiler. An empty bundle is code gone missing."""
    return not targets or any(not name.startswith(("lto_", "kind")) for name in targets)


def _library_file(
    path: str, binary: Binary, data: Sequence[tuple[str, KernelData]], part: Part | None
) -> GpuCodeFile | None:
    code, lacks = _split_code(binary, path, data) if binary.kpack else binary.code, ""
    essential = (folder.lower() for folder, found in data if found.essential)
    if binary.kpack and not code.counts:
        lacks = f"its kpack archives ({', '.join(binary.kpack.search_paths[:2])})"
    elif binary.reads_kernel_data and not any(short_name(path) in folder for folder in essential):
        lacks = "its Tensile kernel files"
    elif part and part.needs_data and not any(part.names(folder) for folder, _ in data):
        lacks = "its kernel files"
    if not lacks and not any(map(_is_runnable, code.fat_binaries)):
        return None
    return GpuCodeFile(binary, binary.code_backend or _OF_LOOSE_KERNELS, code, part, lacks)


def _split_code(binary: Binary, path: str, data: Sequence[tuple[str, KernelData]]) -> GpuCode:
    """A library's code, put together again from the kpack archives that it would find."""
    assert binary.kpack
    folder = posixpath.dirname(path)
    patterns = [posixpath.normpath(posixpath.join(folder, glob)) for glob in binary.kpack.globs]
    fat_binaries: dict[str, dict[str, int]] = {}
    for archive, found in data:
        if found.kpack and any(fnmatchcase(archive, pattern) for pattern in patterns):
            for key, sizes in found.kpack.items():
                if key.partition("#")[0] == binary.kpack.name:
                    fat_binaries.setdefault(key, {}).update(sizes)
    code = GpuCode()
    for sizes in fat_binaries.values():
        code.add(list(sizes.items()))
    return code
