"""A set in a real venv: what each wheel holds, and what happens when it is imported.

Nothing here uses prodwheels, so that the truth cannot share a mistake with the verdict.
"""

import json
import mmap
import os
import re
import shutil
import subprocess
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sets import FOLDER, UV_PLATFORMS, WheelSet

_SHARED_OBJECT = re.compile(r"\.so(\.\d+)*$")
_TIMEOUT_SECONDS = 3600


@dataclass
class InstalledWheel:
    files: dict[str, Path]  # By their names in the wheel.
    packages: list[str] = field(default_factory=list)  # The top-level ones, and lone modules.
    extensions: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)  # Members that are not extension modules.

    @property
    def is_provider(self) -> bool:
        """Whether it supplies libraries, and no Python code."""
        code = (name.endswith(".py") and path.stat().st_size for name, path in self.files.items())
        return bool(self.libraries) and not self.extensions and not any(code)


@dataclass
class Imports:
    imported: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # The module, and its error.
    mapped: set[Path] = field(default_factory=set)


class Venv:
    """Every set goes to the same path, so that sets share the bytecode of their common wheels."""

    def __init__(self, cache: Path, wheel_set: WheelSet, foreign_python: Sequence[str]) -> None:
        self.cache, self.wheel_set = cache, wheel_set
        self.root = cache / "venv"
        self.site = self.root / f"lib/python{wheel_set.python}/site-packages"
        self.python = foreign_python or [str(self.root / "bin/python")]

    def install(self, wheels: Sequence[Path]) -> dict[str, InstalledWheel]:
        from uv import find_uv_bin  # Not needed once the truth is cached.

        shutil.rmtree(self.root, ignore_errors=True)
        uv = [find_uv_bin(), "--quiet", "--offline", f"--cache-dir={self.cache / 'uv'}"]
        venv = ["venv", "--no-project", f"--python={self.wheel_set.python}", self.root]
        subprocess.run([*uv, *venv], check=True)
        install = ["pip", "install", "--no-deps", "--link-mode=hardlink", f"--python={self.root}"]
        platform = f"--python-platform={UV_PLATFORMS[self.wheel_set.platform]}"
        subprocess.run([*uv, *install, platform, *wheels], check=True)
        return {wheel.name: self._contents(wheel) for wheel in wheels}

    def import_all(self, modules: Sequence[str]) -> Imports:
        """Import the modules in order. After a failure, the rest get a new process."""
        result = Imports()
        while modules:
            part = self.import_until_failure(modules)
            result.imported += part.imported
            result.failed |= part.failed
            result.mapped |= part.mapped
            broken = tuple(f"{name}." for name in part.failed)
            rest = modules[len(part.imported) + len(part.failed) :]
            modules = [module for module in rest if not module.startswith(broken)]
        if result.failed and result.imported:
            # A removal repeats these in one process, so they must be known to work that way.
            again = self.import_all(result.imported)
            return Imports(again.imported, result.failed | again.failed, again.mapped)
        return result

    def import_until_failure(self, modules: Sequence[str]) -> Imports:
        log, home = self.root / "imports.log", self.root / "home"
        log.unlink(missing_ok=True)
        home.mkdir(exist_ok=True)
        flags = ["-I", "-S", "-X", f"pycache_prefix={self.cache / 'bytecode'}"]
        process = subprocess.run(
            [*self.python, *flags, FOLDER / "probe.py", self.site, log, *modules],
            # No LD_LIBRARY_PATH or CUDA_HOME; and BLAS's idle threads would only burn time.
            env={"PATH": os.defpath, "HOME": str(home), "OMP_NUM_THREADS": "1"},
            cwd=home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
        if not log.exists():
            raise SystemExit(f"{self.python[0]} does not run: {process.stderr.decode()}")
        result, error = Imports(), f"the process ended with status {process.returncode}"
        for event in map(json.loads, log.read_text().splitlines()):
            if "imported" in event:
                result.imported.append(event["imported"])
            error = event.get("error", error)
            result.mapped.update(map(Path, event.get("mapped", ())))
        if len(result.imported) < len(modules):
            result.failed[modules[len(result.imported)]] = error.replace(f"{self.site}/", "")
        return result

    @contextmanager
    def without(self, files: Iterable[Path]) -> Iterator[None]:
        """Move the files out of the venv for a while, with the folders that this leaves empty."""
        aside = self.root / "aside"
        aside.mkdir(exist_ok=True)
        moves = [(path, aside / str(number)) for number, path in enumerate(files) if path.exists()]
        for path, away in moves:
            path.rename(away)
            with suppress(OSError):
                os.removedirs(path.parent)
        try:
            yield
        finally:
            for path, away in moves:
                os.renames(away, path)

    def _contents(self, wheel: Path) -> InstalledWheel:
        with zipfile.ZipFile(wheel) as archive:
            names = sorted(name for name in archive.namelist() if not name.endswith("/"))
        found = InstalledWheel({name: p for name in names if (p := self._path_of(name)).is_file()})
        for name, path in found.files.items():
            module = self._module_of(path)
            if _SHARED_OBJECT.search(name) and _is_elf(path):
                if not _is_extension(path):
                    found.libraries.append(name)
                elif module and module not in found.extensions:
                    found.extensions.append(module)
            elif path.name == "__init__.py" and module:
                found.packages.append(module.removesuffix(".__init__"))
            elif path.suffix == ".py" and path.parent == self.site and module:
                found.packages.append(module)
        inner = tuple(f"{package}." for package in found.packages)
        found.packages = [package for package in found.packages if not package.startswith(inner)]
        return found

    def _path_of(self, member: str) -> Path:
        top, _, rest = member.partition("/")
        if not top.endswith(".data"):
            return self.site / member
        scheme, _, rest = rest.partition("/")
        return {"data": self.root, "scripts": self.root / "bin"}.get(scheme, self.site) / rest

    def _module_of(self, path: Path) -> str:
        if not path.is_relative_to(self.site):
            return ""
        parts = [*path.parent.relative_to(self.site).parts, path.name.partition(".")[0]]
        return ".".join(parts) if all(part.isidentifier() for part in parts) else ""


def _is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _is_extension(path: Path) -> bool:
    stem = path.name.partition(".")[0]
    if path.suffix != ".so":
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(f"PyInit_{stem}\0".encode()) >= 0
