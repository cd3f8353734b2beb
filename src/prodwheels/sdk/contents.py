"""What ships, and in which wheel."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from prodwheels.errors import InputError, ProdwheelsError, suggest
from prodwheels.linkage import dependencies_first
from prodwheels.sdk.dependencies import needs_of, uses_of
from prodwheels.sdk.inventory import Binary, Inventory, version_key
from prodwheels.sdk.prefix import LLVM

# Logical name -> distribution, platform package. The names are AMD's.
PACKAGES = {
    "core": ("rocm-sdk-core", "_rocm_sdk_core"),
    "libraries": ("rocm-sdk-libraries", "_rocm_sdk_libraries"),
    "profiler": ("rocm-profiler", "_rocm_profiler"),
    "devel": ("rocm-sdk-devel", "_rocm_sdk_devel"),
}

# These patterns only choose the wheel: a name that none of them knows ships all the same.
_MATH = re.compile(
    r"(hip|roc)(blas|fft|rand|solver|sparse|dnn|tensor|alution|roller|shmem|wmma)"
    r"|miopen|migraphx|rccl|origami|rpp|\.kpack",
    re.IGNORECASE,
)
_PROFILER = re.compile(r"rocprof(iler)?-(sys|compute)")
_DEVEL = re.compile(
    r"(lib/llvm/)?include/|(.*/)?(cmake|pkgconfig)/|lib/rocm_sysdeps/include/"
    r"|(?!lib/llvm/lib/clang/).*\.(a|so)$|lib/[^/]*\.bc$"
)
_COMPILER = re.compile(
    rf"{LLVM}/|amdgcn/|bin/(hipcc|hipconfig|hipvars|rocm_agent_enumerator)|include/hip/"
)
_AMD_SHORT_NAMES = {
    "MIOpen": "miopen",
    "hipdnn_backend": "hipdnn",
    "rocm_sysdeps_lzma": "rocm_sysdeps_liblzma",
}


@dataclass(frozen=True)
class DataFile:
    package: str
    path: str
    source: Path
    content: bytes | None = None  # What ships in place of the source's bytes.


@dataclass
class Contents:
    binaries: list[Binary]  # Dependencies first.
    short_names: dict[Binary, str]
    data: list[DataFile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    second_names: dict[str, Binary] = field(default_factory=dict)  # Where scripts open libraries.
    locators: dict[Binary, str] = field(default_factory=dict)  # See data_paths.py.

    def packages_by_path(self) -> dict[str, str]:
        return {b.path: b.package for b in self.binaries} | {d.path: d.package for d in self.data}


def site_path(package: str, path: str) -> str:
    return f"{PACKAGES[package][1]}/{path}"


def choose_contents(inventory: Inventory, roots: Sequence[str] | None, devel: bool) -> Contents:
    names = _short_names([binary for binary in inventory.binaries if binary.is_library])
    own = [binary for binary in inventory.binaries if not binary.foreign]
    stems = {binary.stem.lower(): binary for binary in own if binary.is_library}
    whole = roots is None
    start = [b for b in own if b.is_library] if roots is None else _find_roots(roots, names)
    libraries = set(dependencies_first(start, uses_of))
    _refuse_missing(dependencies_first(start, needs_of))

    def wanted(path: str) -> bool:
        if _COMPILER.match(path):
            return whole or devel
        if owner := _owner(path, stems):
            return owner in libraries
        return whole or not (path.startswith("bin/") or _named_package(path))

    contents = Contents([], {})
    extras = [b for b in own if b in libraries or (not b.is_library and wanted(b.path))]
    for binary in extras:
        if lacking := _missing_under(binary):
            contents.warnings.append(f"{binary.path} is left out: {lacking}")
        else:
            contents.binaries.append(binary)
    contents.binaries = dependencies_first(contents.binaries, needs_of)
    shipped = set(contents.binaries)
    for binary in contents.binaries:
        binary.opens = {name: other for name, other in binary.opens.items() if other in shipped}
        binary.package = _package_of(binary, stems)
    # Core has to work alone, so whatever it links joins it.
    for binary in dependencies_first(
        (b for b in contents.binaries if b.package == "core"), needs_of
    ):
        binary.package = "core"
    contents.short_names = {b: names[b] for b in contents.binaries if b.is_library}
    for path, source in inventory.data.items():
        if _DEVEL.match(path) and not path.startswith("include/hip/"):
            contents.data += [DataFile("devel", path, source)] if devel else []
        elif wanted(path):
            owner = _owner(path, stems)
            package = owner.package if owner else _named_package(path) or "core"
            contents.data.append(DataFile(package, path, source))
    return contents


def _short_names(libraries: list[Binary]) -> dict[Binary, str]:
    """The newest library of a stem gets the stem. The others go by their SONAME."""
    taken: dict[str, Binary] = {}
    for library in sorted(libraries, key=lambda library: version_key(library.name), reverse=True):
        name = _AMD_SHORT_NAMES.get(library.stem, library.stem)
        taken[library.name if name in taken else name] = library
    return {library: name for name, library in taken.items()}


def _find_roots(roots: Sequence[str], names: dict[Binary, str]) -> list[Binary]:
    known = {name: library for library, name in names.items()}
    known |= {library.elf.soname or library.name: library for library in names}
    known |= {name.lower(): library for name, library in known.items() if name.lower() not in known}
    for root in roots:
        if root.lower() not in known:
            choices = [name for library, name in names.items() if not library.foreign]
            raise InputError(f"the prefix has no library '{root}'", suggest(root, choices))
    return [known.get(root) or known[root.lower()] for root in roots]


def _missing_under(binary: Binary) -> str:
    lacking = next(
        (other for other in dependencies_first([binary], needs_of) if other.missing), None
    )
    return (
        f"{lacking.source.name} needs {lacking.missing[0]}, which was not found" if lacking else ""
    )


def _refuse_missing(libraries: list[Binary]) -> None:
    lines = [f"{b.source} needs {', '.join(b.missing)}" for b in libraries if b.missing]
    if lines:
        raise ProdwheelsError(
            "libraries are needed that are neither in the prefix nor on this system:\n  "
            + "\n  ".join(lines),
            "Install them, or name the libraries to ship with --only.",
        )


def component(path: str) -> str:
    """The `rocblas` of lib/rocblas/library/x, share/rocblas/x, bin/rocblas-x and librocblas.so."""
    top, *rest = path.split("/")
    return top if top.startswith(".") or not rest else rest[0].removeprefix("lib")


def _owner(path: str, stems: dict[str, Binary]) -> Binary | None:
    """The library that a folder is named after, which looks for it relative to itself."""
    name = component(path).lower() if path.count("/") > 1 else ""
    prefixes = (name[: match.start()] for match in re.finditer(r"[-_.]|$", name))
    return next((stems[stem] for stem in reversed(list(prefixes)) if stem in stems), None)


def _named_package(path: str) -> str:
    name = component(path)
    return "profiler" if _PROFILER.match(name) else "libraries" if _MATH.match(name) else ""


def _package_of(binary: Binary, stems: dict[str, Binary]) -> str:
    if binary.foreign or posixpath.dirname(binary.path).startswith(LLVM):
        return "core"
    owner = _owner(binary.path, stems)
    packages = {_named_package(binary.path), *(need.package for need in binary.needs.values())}
    packages |= {_named_package(owner.path)} if owner else set()
    return next((name for name in ("profiler", "libraries") if name in packages), "core")
