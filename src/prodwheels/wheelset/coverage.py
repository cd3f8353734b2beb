"""Which GPUs each library and each folder of kernel data serves."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Literal, NamedTuple

from prodwheels.binary import short_name
from prodwheels.parts import Part, part_of
from prodwheels.targets import Backend, Target
from prodwheels.vendors import all_vendors, vendor, vendor_of_code
from prodwheels.vendors.base import DriverNeed
from prodwheels.wheelset.contents import Binary, GpuCode, KernelData, is_runnable
from prodwheels.wheelset.plugins import Plugin, PluginFamily, plugin_name
from prodwheels.wheelset.split_code import split_code
from prodwheels.wheelset.variant import main_backend

_MAX_LISTS_COMPARED = 256

FatBinaries = Counter[frozenset[str]]  # How many have each list of targets.


@dataclass(frozen=True)
class Cover:
    """How one library or folder of kernel data serves one target."""

    status: Literal["full", "partial", "none"]
    code: tuple[str, ...]  # The kinds of code that run on the target.


class Obstacle(NamedTuple):
    """Why a GPU gets no kernels from a file, where the list of its code does not tell."""

    reason: str
    fix: str


@dataclass(frozen=True)
class GpuCodeFile:
    """A library, or a folder of kernel data, with all the code that an install has for it."""

    source: Binary | KernelData
    backend: Backend
    code: GpuCode
    part: Part | None = None
    lacks: str = ""  # Files that it cannot do without, and that no wheel has for any target.
    readers: tuple[Binary, ...] = ()  # For kernel data, the libraries that it belongs to.
    on_demand: bool = False  # Loose or embedded code, which only an explicit call loads.
    family: PluginFamily | None = None  # If it is named after a GPU.
    stubs: Mapping[str, str] = field(default_factory=dict)  # See `SplitCode`.
    indexed: frozenset[str] | None = None  # See `KernelData`.

    @property
    def is_library(self) -> bool:
        return isinstance(self.source, Binary)

    @property
    def only_speeds_up(self) -> bool:
        """Whether a GPU may do without it, as without MIOpen's databases or a loose cubin."""
        return self.on_demand or (isinstance(self.source, KernelData) and not self.source.essential)

    def answers_for(self, target: Target) -> bool:
        """Whether this file must serve a target.

        False for another GPU's plug-in. The first of a family answers for a GPU with none.
        """
        if not self.family:
            return True
        return self.source in (self.family.opened_on(target) or list(self.family.members)[:1])

    def cover(self, target: Target) -> Cover:
        if self.obstacle(target):
            return Cover("none", ())
        return cover(self.code, target, self.source.path, self.is_library and not self.on_demand)

    def obstacle(self, target: Target) -> Obstacle | None:
        if self.family and not self.family.opened_on(target):
            return Obstacle(
                f"{target} has no plug-in {self.family.pattern}",
                "Build the plug-in for that GPU, add the wheel that has it, or drop the target.",
            )
        if stubs := [archive for code, archive in self.stubs.items() if target.serves(code)]:
            return Obstacle(
                f"{target} takes its kernels from {stubs[0]}, which lacks this library's",
                "Build every library for the same xnack and sramecc settings, or for none.",
            )
        has_index = self.indexed is None or "" in self.indexed or serves(self.indexed, target)
        if not has_index and serves(self.code.counts, target):
            return Obstacle(
                f"{target} has kernel files here, but not the index that Tensile opens first",
                f"Ship TensileLibrary_lazy_{target.base}.dat and all the files that it lists.",
            )
        return None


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
    folders = list(_folders(libraries, data, parts))
    files = {
        path: file
        for path, binary in libraries.items()
        if (file := _library_file(path, binary, data, folders, part_of(path, parts)))
    }
    return [*_with_families(files), *(file for _, file in folders)]


def shortfall(
    file: GpuCodeFile, target: Target, is_required: Callable[[Part], bool] = lambda part: False
) -> Shortfall:
    """Judge a file for a target: the one rule for essential code and optional parts."""
    status = "none" if file.lacks else file.cover(target).status
    if status == "full" or not file.answers_for(target):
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


def gaps_are_faults(file: GpuCodeFile, target: Target | None = None) -> bool:
    """Whether fat binaries that lack a target are a slip, and not the library's design.

    Given the target, kernels that are only for later generations count as design.
    """
    if target:
        lacking = (name for targets in _gaps(file.code, target) for name in targets)
        if vendor(file.backend).is_below(target, lacking):
            return False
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
            if is_runnable(targets) and not (targets and all(map(is_special, targets)))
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


def _folders(
    libraries: Mapping[str, Binary],
    data: Sequence[tuple[str, KernelData]],
    parts: Sequence[Part] | None,
) -> Iterator[tuple[str, GpuCodeFile]]:
    shares: dict[tuple[str, KernelData | None], list[KernelData]] = {}
    for path, found in data:
        if not found.kpack and (found.code.runs or not found.loose):
            # Device wheels each add their files to the same folder.
            shares.setdefault((path, found if found.loose else None), []).append(found)
    for (path, loose), shared in shares.items():
        code = GpuCode()
        for found in shared:
            code.update(found.code)
        if owner := vendor_of_code(code.counts):
            steps, part = path.lower().split("/"), part_of(path, parts)
            readers = (
                binary
                for name, binary in libraries.items()
                if short_name(name) in steps or (part and part.needs_data and part.names(name))
            )
            indexes = [found.indexed for found in shared if found.indexed is not None]
            file = GpuCodeFile(
                max(shared, key=lambda found: found.essential),
                owner.name,
                loose.code if loose else _as_one(code),
                part,
                readers=tuple(readers),
                on_demand=bool(loose),
                indexed=frozenset().union(*indexes) if indexes else None,
            )
            yield path, file


def _as_one(code: GpuCode) -> GpuCode:
    """A folder is for every GPU that it has a file for, however few."""
    return replace(code, fat_binaries={frozenset(code.counts): 1})


def _library_file(
    path: str,
    binary: Binary,
    data: Sequence[tuple[str, KernelData]],
    folders: Sequence[tuple[str, GpuCodeFile]],
    part: Part | None,
) -> GpuCodeFile | None:
    code, stubs = split_code(binary.kpack, path, data) if binary.kpack else (binary.code, {})
    essential = (folder.lower() for folder, found in folders if not found.only_speeds_up)
    lacks = ""
    if binary.kpack and not code.counts:
        lacks = f"its kpack archives ({', '.join(binary.kpack.search_paths[:2])})"
    elif binary.reads_kernel_data and not any(short_name(path) in folder for folder in essential):
        lacks = "its Tensile kernel files"
    elif part and part.needs_data and not any(part.names(folder) for folder, _ in folders):
        lacks = "its kernel files"
    if lacks or code.runs:
        # A library with no code of its own may tell no vendor. The first by rank is then taken.
        possible = binary.backends or [one.name for one in all_vendors()]
        backend = binary.code_backend or (part and part.backend) or main_backend(possible)
        return GpuCodeFile(binary, backend, code, part, lacks, stubs=stubs)
    if binary.embedded_code.runs and (owner := vendor_of_code(binary.embedded_code.counts)):
        return GpuCodeFile(binary, owner.name, binary.embedded_code, part, on_demand=True)
    return None


def _with_families(files: Mapping[str, GpuCodeFile]) -> Iterator[GpuCodeFile]:
    families: dict[str, dict[Binary, Plugin]] = {}
    family_of: dict[str, str] = {}
    for path, file in files.items():
        if isinstance(file.source, Binary) and (name := plugin_name(path, file.backend)):
            family_of[path], named_for = name
            families.setdefault(family_of[path], {})[file.source] = Plugin(named_for, file.code)
    made = {pattern: PluginFamily(pattern, members) for pattern, members in families.items()}
    for path, file in files.items():
        yield replace(file, family=made[family_of[path]]) if path in family_of else file
