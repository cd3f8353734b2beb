"""A GPU compiler and its SDK, as found on this machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prodwheels.gpus.target import Backend


@dataclass(frozen=True)
class Toolchain:
    backend: Backend
    origin: str  # How it was found, for people.
    prefix: Path
    version: str
    compiler: Path
    library_dirs: tuple[Path, ...]
    # What decides the machine code: compilers, linker, device bitcode.
    code_generators: tuple[Path, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    cmake: Mapping[str, str] = field(default_factory=dict)
    llvm_bin: Path | None = None
    # Symbolic links to make under `prefix`, for an SDK that is not laid out as one.
    links: Mapping[str, Path] = field(default_factory=dict)
    # Versions of the vendor's wheels that the SDK came from, by distribution name.
    distributions: Mapping[str, str] = field(default_factory=dict)
    # The variable that names a host compiler to CMake, and the compiler's own flag for it.
    host_compiler_option: tuple[str, str] | None = None
    list_targets_flag: str = ""  # Makes the compiler print its targets, if it can.

    def has(self, path: str) -> bool:
        """Whether the prefix has this path, or will once its links are made."""
        wanted = Path(path)
        for name, target in self.links.items():
            if Path(name).is_relative_to(wanted):
                return True
            if wanted.is_relative_to(name):
                linked = target / wanted.relative_to(name)
                return linked.exists() if linked.is_absolute() else self.has(str(linked))
        return (self.prefix / path).exists()

    def make_links(self) -> None:
        for name, target in self.links.items():
            link = self.prefix / name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(target)

    def to_json(self) -> dict[str, str]:
        return {
            "origin": self.origin,
            "prefix": str(self.prefix),
            "version": self.version,
            "compiler": str(self.compiler),
        }
