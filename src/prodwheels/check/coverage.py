"""Which GPUs each library and each folder of kernel data serves."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from prodwheels.binary import short_name
from prodwheels.check.install import Install
from prodwheels.check.model import Cover, Coverage
from prodwheels.linkage import Library
from prodwheels.parts import Part, part_of
from prodwheels.scan import Binary, Contents, GpuCode, KernelData, WheelReport, installed_path
from prodwheels.targets import Backend, Gfx, Sm, Target
from prodwheels.targets.catalogue import GENERIC_GFX

# NVIDIA's libraries have separate kernels for each generation, and choose among them as they run.
_CHOOSES_KERNELS = re.compile(
    r"lib(cublas|cudnn|cufft|cufile|curand|cusolver|cusparse|cutensor|nccl|npp|nvinfer|nvjpeg|nvshmem)"
)
_SM = re.compile(r"(?:sm|compute)_(\d{2,4})[af]?")


@dataclass(frozen=True)
class Holder:
    """A library, or kernel data, with all the code that the install has for it."""

    wheel: WheelReport
    file: str
    backend: Backend
    code: GpuCode
    is_library: bool
    essential: bool = True
    lacks: str = ""  # Files that it cannot do without, and that no wheel has for any target.
    part: Part | None = None
    is_used: bool = True


def holders(
    install: Install, parts: Sequence[Part] | None = None, unused: Collection[Library] = ()
) -> list[Holder]:
    data = [
        (w, replace(d, path=installed_path(d.path))) for w in install.wheels for d in w.kernel_data
    ]
    packs = [found for _, found in data if found.kpack]
    essential = [found.path.lower() for _, found in data if found.essential]
    result = []
    for library, binary in install.binary_of.items():
        wheel, lacks = install.wheel_of[library], ""
        code = _split_code(binary, library.path, packs) if binary.kpack else binary.code
        part = part_of(binary.path, parts)
        if binary.kpack and not code.counts:
            lacks = f"its kpack archives ({', '.join(binary.kpack.search_paths[:2])})"
        elif binary.reads_kernel_data and not any(short_name(binary.path) in p for p in essential):
            lacks = "its Tensile kernel files"
        elif part and part.needs_data and not any(part.names(found.path) for _, found in data):
            lacks = "its kernel files"
        if lacks or any(_is_runnable(targets) for targets in code.fat_binaries):
            backend = binary.code_backend or "rocm"
            is_used = library not in unused
            result.append(
                Holder(wheel, binary.path, backend, code, True, True, lacks, part, is_used)
            )
    folders: dict[str, Holder] = {}  # Device wheels each add their files to the same folder.
    for wheel, found in data:
        if found.code.counts and not found.kpack:
            backend = "cuda" if any(map(_SM.fullmatch, found.code.counts)) else "rocm"
            steps = found.path.lower().split("/")
            readers = [lib for lib in install.wheel_of if short_name(lib.path) in steps]
            is_used = not readers or any(library not in unused for library in readers)
            part = part_of(found.path, parts)
            fresh = Holder(
                wheel, found.path, backend, GpuCode(), False, found.essential, "", part, is_used
            )
            folders.setdefault(found.path, fresh).code.add(list(found.code.sizes.items()))
    return [*result, *folders.values()]


def runs(target: Target, code: str) -> bool:
    if isinstance(target, Gfx) and not any(f.startswith("xnack") for f in target.features):
        target = replace(target, features=(*target.features, "xnack-"))  # The drivers' default.
    return target.runs(code)


def cover(code: GpuCode, target: Target, file: str, is_library: bool = True) -> Cover:
    running = tuple(name for name in code.counts if runs(target, name))
    if not any(not targets.isdisjoint(running) for targets in code.fat_binaries):
        return Cover("none", ())
    partial = is_library and not _CHOOSES_KERNELS.match(posixpath.basename(file))
    return Cover("partial" if partial and gaps(code, target) else "full", running)


def coverage_of(contents: Contents, targets: Sequence[Target]) -> list[Coverage]:
    """The table of target by file for one wheel or library, with no regard to any other."""
    wheel = contents.path.name if isinstance(contents, WheelReport) else ""
    files = [(b.path, b.code, True) for b in contents.binaries if b.code.fat_binaries]
    files += [(data.path, data.code, False) for data in contents.kernel_data]
    return [
        Coverage(wheel, path, {str(t): cover(code, t, path, is_library) for t in targets})
        for path, code, is_library in files
    ]


def gaps(code: GpuCode, target: Target) -> dict[frozenset[str], int]:
    """The fat binaries that are meant for every GPU, yet have nothing for this one."""
    return {
        targets: count
        for targets, count in general_fat_binaries(code).items()
        if not any(runs(target, name) for name in targets)
    }


def general_fat_binaries(code: GpuCode) -> dict[frozenset[str], int]:
    return {
        targets: count
        for targets, count in code.fat_binaries.items()
        if _is_runnable(targets) and not (targets and all(map(is_special, targets)))
    }


def is_special(code: str) -> bool:
    """Code for one GPU or family on purpose, as sm_90a and sm_100f are."""
    return bool(_SM.fullmatch(code)) and code.endswith(("a", "f"))


def usual_targets(code: GpuCode) -> list[Target]:
    """The GPUs that a library was built for: those that half its source files have code for."""
    votes: dict[Target, int] = {}
    optional = Counter[frozenset[str]]()
    for (targets, _), count in code.optional.items():
        optional[targets] += count
    lists = Counter(general_fat_binaries(code)) - optional or code.fat_binaries
    for targets, count in lists.items():
        for target in set(_named_by(targets)):
            votes[target] = votes.get(target, 0) + count
    return in_order(t for t, count in votes.items() if 2 * count >= sum(lists.values()))


def in_order(targets: Iterable[Target]) -> list[Target]:
    return sorted(set(targets), key=lambda t: (t.backend, len(t.base), str(t)))


def _named_by(codes: Iterable[str]) -> Iterator[Target]:
    for code in codes:
        processor = code.partition(":")[0]
        if match := _SM.fullmatch(code):
            yield Sm(int(match[1]))
        elif code.startswith("gfx") and processor not in GENERIC_GFX and not code.endswith("x"):
            yield Gfx(processor)


def _is_runnable(targets: frozenset[str]) -> bool:
    """Link-time IR only feeds a library's own compiler. An empty bundle is code gone missing."""
    return not targets or any(not name.startswith(("lto_", "kind")) for name in targets)


def _split_code(binary: Binary, path: str, packs: list[KernelData]) -> GpuCode:
    """A library's code, put together again from the kpack archives that it would find."""
    assert binary.kpack
    folder = posixpath.dirname(path)
    patterns = [posixpath.normpath(posixpath.join(folder, glob)) for glob in binary.kpack.globs]
    fat_binaries: dict[str, dict[str, int]] = {}
    for pack in packs:
        if any(fnmatchcase(pack.path, pattern) for pattern in patterns):
            for key, sizes in pack.kpack.items():
                if key.partition("#")[0] == binary.kpack.name:
                    fat_binaries.setdefault(key, {}).update(sizes)
    code = GpuCode()
    for sizes in fat_binaries.values():
        code.add(list(sizes.items()))
    return code
