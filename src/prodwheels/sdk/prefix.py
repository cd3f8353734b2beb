"""A ROCm prefix: which of its files are ROCm's, and where AMD's wheel layout puts them."""

import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

from prodwheels.binary import FormatError, read_elf
from prodwheels.environment.dpkg import Dpkg
from prodwheels.errors import InputError

MACHINE = platform.machine()
MULTIARCH = f"lib/{MACHINE}-linux-gnu"
LLVM = "lib/llvm"
# Our forwarding libraries: apart from lib/, where the devel root has those names as links.
ALIASES = "lib/rocm_aliases"
# How the names of our libraries start that tell another where its data is.
DATA_LOCATOR = "librocm_locate_"
# As deep as MULTIARCH/cmake, which in the devel root is lib/cmake by another name.
MULTIARCH_CMAKE = "lib/multiarch/cmake"

_LIBRARY_FOLDERS = (MULTIARCH, "lib64", "lib")
_MOVES = (
    (re.compile(rf"{MULTIARCH}/cmake(?=/)"), MULTIARCH_CMAKE),
    (re.compile(rf"{MULTIARCH}/(?=amdgcn(/|$))"), f"{LLVM}/"),
    (re.compile(rf"({MULTIARCH}|lib64)(?=/|$)"), "lib"),
    (re.compile(r"(lib/llvm-\d+|llvm)(?=/)"), LLVM),
)
_NEVER_SHIPPED = re.compile(
    r"share/(doc|man|info|lintian|bug)/|lib/(debug|\.build-id)/|share/therock/dist_info\.json$"
    rf"|__init__\.py$|\.assembled$|.*(/__pycache__/|\.debug$|/{DATA_LOCATOR})"
)

_ROCM_HOMEPAGE = re.compile(r"github\.com/(rocm|radeonopencompute)|rocm\.docs\.amd\.com", re.I)
_ROCM_NAME = re.compile(
    r"(lib)?(roc(?!k|\.|-toolkit)|hip(?!p)|hsa|amd(hip|ocl|gcn|_comgr|_smi|-smi)|miopen|rccl|migraphx)",
    re.IGNORECASE,
)
_ROCM_RUNTIMES = ("libamdhip64.so", "libhsa-runtime64.so")
# What hipcc needs of a distribution's LLVM, which is a hundred tools and their static libraries.
_COMPILER = (
    *(f"bin/{name}" for name in ("clang", "clang++", "clang-[0-9]*", "clang-cpp", "clang-cl")),
    *(f"bin/{name}" for name in ("clang-offload-*", "clang-linker-wrapper", "lld", "ld.lld")),
    *(f"bin/llvm-{name}" for name in ("ar", "link", "mc", "objcopy", "objdump", "ranlib")),
    *(f"bin/{name}" for name in ("llc", "amdgpu-arch", "offload-arch")),
    "lib/clang/*/include",
    f"lib/clang/*/lib/*/libclang_rt.builtins-{MACHINE}.a",
    f"lib/clang/*/lib/{MACHINE}-*/libclang_rt.builtins.a",
)
# AMD's users call these with `amd` in front.
_AMD_NAMED = ("clang", "clang++", "clang-cl", "clang-cpp", "flang", "lld")


def relocate(path: str) -> str:
    """Where a path in a prefix goes in the wheels, which have one `lib` and one `lib/llvm`."""
    for pattern, folder in _MOVES:
        if match := pattern.match(path):
            return folder + path[match.end() :]
    return path


class Prefix:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder", "Give a ROCm prefix, as in /opt/rocm.")
        self.path = path.resolve()
        system = self.path.parent
        in_system = self.path.name == "usr" and (system / "var/lib/dpkg").is_dir()
        self.dpkg = Dpkg(system if in_system else Path("/"))
        self.library_folders = [self.path / name for name in _LIBRARY_FOLDERS]
        self.is_conda = (self.path / "conda-meta").is_dir()
        # Whether other software lives here too.
        self.shared = (
            in_system
            or self.path in (Path("/usr"), Path("/usr/local"))
            or self.is_conda
            or any((folder / "libc.so.6").exists() for folder in self.library_folders)
        )

    def files(self) -> dict[str, Path]:
        """ROCm's files and links, by their place in the wheels."""
        found: dict[str, Path] = {}
        inside = f"{self.path}/"
        for source in sorted(set(self._rocm_files() if self.shared else walk(self.path))):
            name = relocate(source.removeprefix(inside))
            if source.startswith(inside) and not _NEVER_SHIPPED.match(name):
                found.setdefault(name, Path(source))
        version = self._clang_version() if self.shared else ""
        if version and (clang := found.get(f"{LLVM}/bin/clang++")):
            # The name that Debian's older hipcc calls the compiler by.
            found.setdefault(f"{LLVM}/bin/clang++-{version}", clang)
        for name in _AMD_NAMED:
            if program := found.get(f"{LLVM}/bin/{name}"):
                found.setdefault(f"{LLVM}/bin/amd{name}", program)
        return found

    def moved_folders(self) -> dict[str, str]:
        """Folders that the wheels have elsewhere, and that tools look for where they were."""
        version = self._clang_version() if self.shared else ""
        moved = {f"lib/llvm-{version}": LLVM} if version else {}
        return moved | ({MULTIARCH: "lib"} if (self.path / MULTIARCH).is_dir() else {})

    def documentation(self) -> list[Path]:
        """The folders with the licences of the files that no package owns."""
        folder = self.path / "share/doc"
        return self._unowned(folder) if self.shared else [folder]

    def _rocm_files(self) -> Iterator[str]:
        for package in self.dpkg.packages.values():
            if _ROCM_HOMEPAGE.search(package.homepage) or package.source.startswith("rocm"):
                paths = self.dpkg.files(package.name)
                yield from (path for path in paths if os.path.islink(path) or os.path.isfile(path))
        if version := self._clang_version():
            for pattern in _COMPILER:
                for path in (self.path / f"lib/llvm-{version}").glob(pattern):
                    yield from walk(path)
        # What was installed from source is known by its name, or by what it links.
        folders = [self.path / name for name in ("bin", "include", "libexec", "share")]
        folders += [folder / sub for folder in self.library_folders for sub in ("", "cmake")]
        for folder in folders:
            for path in self._unowned(folder):
                yield from walk(path)

    def _unowned(self, folder: Path) -> list[Path]:
        names = sorted(os.listdir(folder)) if folder.is_dir() and not folder.is_symlink() else []
        paths = (folder / name for name in names if not self.dpkg.owner(f"{folder}/{name}"))
        return [path for path in paths if _ROCM_NAME.match(path.name) or _links_rocm(path)]

    def _clang_version(self) -> str:
        hipcc = self.dpkg.packages.get("hipcc")
        match = re.search(r"\bclang-(\d+)", hipcc.depends) if hipcc else None
        return match[1] if match else ""


def walk(path: Path) -> Iterator[str]:
    """The files and links at or under `path`. Links to folders are not followed."""
    if path.is_symlink() or not path.is_dir():
        yield str(path)
        return
    with os.scandir(path) as entries:
        for entry in list(entries):
            if entry.is_dir(follow_symlinks=False):
                yield from walk(Path(entry.path))
            else:
                yield entry.path


def _links_rocm(path: Path) -> bool:
    if ".so" not in path.name or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return any(name.startswith(_ROCM_RUNTIMES) for name in read_elf(file).needed)
    except (FormatError, PermissionError):
        return False
