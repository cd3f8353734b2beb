"""A project's folder: its source, its build files, and what earlier builds left in it."""

import os
import re
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from prodwheels.files import read_toml
from prodwheels.recipe.project.setup_script import SetupScript
from prodwheels.recipe.work_folder import work_entries

PROJECT_FILES = ("pyproject.toml", "setup.py")

_BUILD_FILES = re.compile(r"CMakeLists\.txt|meson\.(build|options)|meson_options\.txt|Makefile")
_CACHES = {".eggs", ".mypy_cache", ".nox", ".pytest_cache", ".ruff_cache", ".tox", "_skbuild"}
# A folder that has one of these is a build tree or an environment.
_OUTPUT_MARKS = {"CMakeCache.txt", "meson-private", ".ninja_log", "pyvenv.cfg", "conda-meta"}
_SETUPTOOLS_OUTPUT = ("lib", "lib.*", "temp.*", "bdist.*", "scripts-*")
_SCRIPT_SUFFIXES = (".py", ".cmake", ".sh", ".in", ".mk")
_BUILT_IN_PLACE = re.compile(r"\.(cpython-\d+\w*-[\w-]+|abi3)\.so$")
# These say nothing of what the wheel holds.
_ASIDE = re.compile(r"(^|/)(tests?|examples?|samples?|bench(marks?)?|docs?|\.\w+)/")


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROJECT_FILES)


class ProjectTree:
    def __init__(self, root: Path, work_dir: Path | None = None) -> None:
        self.root = root
        self._work_dir = work_dir  # It may lie in the project, and holds toolchains' headers.

    @property
    def is_sdist(self) -> bool:
        return (self.root / "PKG-INFO").is_file()

    @property
    def uses_meson(self) -> bool:
        return bool(self.setting("build-system", "build-backend") == "mesonpy")

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        file = self.root / "pyproject.toml"
        return read_toml(file) if file.is_file() else {}

    def setting(self, *keys: str) -> Any:
        """A value of pyproject.toml, or None."""
        value: Any = self.pyproject
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def text(self, name: str) -> str:
        """A file's text, or "". It is only searched, so an odd byte does no harm."""
        file = self.root / name
        data = file.read_bytes() if os.path.isfile(file) and os.access(file, os.R_OK) else b""
        return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    @cached_property
    def setup(self) -> SetupScript:
        return SetupScript(self.text("setup.py"))

    def module_file(self, module: str, folders: tuple[str, ...] = (".", "src")) -> str:
        """The project's file for a dotted module name, or ""."""
        stem = module.replace(".", "/")
        names = (f"{folder}/{stem}{end}" for folder in folders for end in (".py", "/__init__.py"))
        return next((os.path.normpath(n) for n in names if (self.root / n).is_file()), "")

    @cached_property
    def python_scripts(self) -> dict[str, str]:
        """setup.py or the project's own backend, and the project's modules that they import."""
        folders = (".", *map(str, self.setting("build-system", "backend-path") or ()))
        backend = str(self.setting("build-system", "build-backend") or "").partition(":")[0]
        names = ["setup.py", self.module_file(backend, folders) if backend else ""]
        for name in list(names):
            imported = SetupScript(self.text(name)).imports(certain=False)
            names += (self.module_file(module, folders) for module in sorted(imported))
        return {name: text for name in names if (text := self.text(name))}

    @cached_property
    def native_scripts(self) -> dict[str, str]:
        """The files of CMake, Meson and make, the shallowest first."""
        names = (
            name
            for name in self.sources
            if name.endswith(".cmake") or _BUILD_FILES.fullmatch(name.rpartition("/")[2])
        )
        return {name: self.text(name) for name in sorted(names, key=lambda n: (n.count("/"), n))}

    @cached_property
    def script_text(self) -> str:
        """All of the build files as one text, less lines that are comments."""
        text = "\n".join((*self.python_scripts.values(), *self.native_scripts.values()))
        return re.sub(r"(?m)^[ \t]*#.*", "", text)

    @property
    def sources(self) -> list[str]:
        """The files that may go into the wheel."""
        return [name for name in self._walked[0] if not _ASIDE.search(name)]

    @property
    def leftovers(self) -> list[str]:
        """What builds and tools left, and so is no input."""
        return sorted(self._walked[1])

    @cached_property
    def _walked(self) -> tuple[list[str], list[str]]:
        files: list[str] = []
        left: list[str] = []
        is_sdist = self.is_sdist
        for at, folders, names in os.walk(self.root):
            prefix = "" if at == str(self.root) else f"{os.path.relpath(at, self.root)}/"
            if Path(at) == self._work_dir:
                if prefix:
                    folders.clear()
                    continue
                folders[:] = set(folders) - {path.name for path in work_entries(self.root)}
            if prefix and not _OUTPUT_MARKS.isdisjoint((*folders, *names)):
                left.append(prefix[:-1])
                folders.clear()
                continue
            made = [name for name in folders if self._is_output(prefix + name)]
            left += (prefix + name for name in made)
            folders[:] = set(folders) - {*made, ".git", "__pycache__", "node_modules"}
            for name in names:
                is_built = _BUILT_IN_PLACE.search(name) and not is_sdist
                (left if is_built else files).append(prefix + name)
        return sorted(files), left

    def _is_output(self, folder: str) -> bool:
        parent, _, name = folder.rpartition("/")
        if folder in ("build", "dist"):  # Some projects keep their build scripts there.
            return not any(f.name.endswith(_SCRIPT_SUFFIXES) for f in (self.root / name).glob("*"))
        if parent == "build":
            return any(fnmatchcase(name, glob) for glob in _SETUPTOOLS_OUTPUT)
        # An sdist's own lists the files that setuptools is to pack.
        return name in _CACHES or (name.endswith(".egg-info") and not self.is_sdist)
