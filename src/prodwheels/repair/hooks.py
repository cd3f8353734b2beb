"""Making sure that the shim is imported before any library that needs it."""

import posixpath
import re
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass, field

from prodwheels.archive import WheelReader
from prodwheels.binary import read_symbols
from prodwheels.errors import InputError
from prodwheels.linkage import Library
from prodwheels.repair.prologue import with_first_import
from prodwheels.repair.unpack import WheelBinary
from prodwheels.scan import installed_path

_EXTENSION = re.compile(r"(\w+)(\.cpython-[\w-]+|\.abi3[\w-]*)?\.so")
_ROCM_HOOK = re.compile(
    rb"^[ \t]*from (\.|\w+) import _rocm_init\b|^[ \t]*(from|import) \w*\._rocm_init\b",
    re.MULTILINE,
)
_OLD_STYLE_NAMESPACE = re.compile(rb"^[^#\n]*\b(extend_path|declare_namespace)\(", re.MULTILINE)

_ROCM_INIT = '''\
"""Called by this package before it loads native code. Written by `prodwheels repair`."""


def initialize():
    # Not at the top of the file, where an ImportError would be taken to mean "no hook".
    import {shim}
'''

# A package wins over an extension module of the same name, which can then stay where it is.
_EXTENSION_WRAPPER = '''\
"""Stands in for the extension module beside this folder. Written by `prodwheels repair`."""

import {shim}

import importlib.machinery
import importlib.util
import os
import sys

_paths = [os.path.dirname(__file__) + suffix for suffix in importlib.machinery.EXTENSION_SUFFIXES]
_spec = importlib.util.spec_from_file_location(__name__, next(filter(os.path.isfile, _paths)))
_module = sys.modules[__name__] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_module)
'''


@dataclass
class Hooks:
    files: dict[str, bytes] = field(default_factory=dict)  # By member name.
    uncovered: list[WheelBinary] = field(
        default_factory=list
    )  # They can be loaded around every hook.
    warnings: list[str] = field(default_factory=list)


class HookPlanner:
    """Chooses the modules that import the shim.

    `shared_files` are installed by other wheels too, so they must stay as they are.
    """

    def __init__(
        self, reader: WheelReader, shim: str, shared_files: Container[str], for_rocm: bool
    ) -> None:
        self._reader, self._shim, self._for_rocm = reader, shim, for_rocm
        self._members = {installed_path(member.name): member.name for member in reader.members}
        self._shared_files = shared_files
        self._is_package: dict[str, bool] = {}
        self._hooks = Hooks()

    def plan(self, clients: Collection[WheelBinary], dependencies: Container[Library]) -> Hooks:
        """Plan the edits that make the shim run before each client loads.

        `dependencies` are the clients that another binary of the wheel brings in.
        """
        modules: set[str] = set()
        loader_unknown = not clients
        for own in clients:
            if package := self._outermost_package(own.path):
                modules.add(f"{package}/__init__.py")
            elif module := _extension_module(own):
                modules.add(f"{module}/__init__.py")
                self._hooks.uncovered.append(own)
            elif own not in dependencies:
                loader_unknown = True
                self._hooks.uncovered.append(own)
        if loader_unknown:
            modules.update(self._entry_points())
        for module in sorted(modules):
            self._hook(module)
        return self._hooks

    def _entry_points(self) -> Iterator[str]:
        for path in self._members:
            if path.endswith(".py") and _is_importable(path.removesuffix(".py")):
                if package := self._outermost_package(path):
                    yield from [f"{package}/__init__.py"] if package != self._shim else []
                elif posixpath.basename(path) != "__init__.py":
                    yield path

    def _outermost_package(self, path: str) -> str | None:
        """The outermost package above a file.

        Its `__init__.py` runs before anything under it is imported. Namespaces have none.
        """
        folder = ""
        for part in path.split("/")[:-1]:
            if not part.isidentifier():
                return None
            folder = posixpath.join(folder, part)
            if folder not in self._is_package:
                init = f"{folder}/__init__.py"
                self._is_package[folder] = (
                    init in self._members
                    and init not in self._shared_files
                    and not self._only_declares_a_namespace(init)
                )
            if self._is_package[folder]:
                return folder
        return None

    def _only_declares_a_namespace(self, init: str) -> bool:
        source = self._reader.read(self._members[init])
        lines = [line for line in source.splitlines() if line.strip()[:1] not in b"#"]
        return bool(_OLD_STYLE_NAMESPACE.search(source)) and len(lines) <= 6

    def _hook(self, module: str) -> None:
        if module not in self._members:
            self._hooks.files[module] = _EXTENSION_WRAPPER.format(shim=self._shim).encode()
            return
        member = self._members[module]
        source = self._reader.read(member)
        if self._for_rocm and module.endswith("/__init__.py") and _ROCM_HOOK.search(source):
            self._use_rocm_hook(f"{posixpath.dirname(member)}/_rocm_init.py")
            return
        try:
            self._hooks.files[member] = with_first_import(source, self._shim)
        except SyntaxError as error:
            message = f"{self._reader.path}: {member} is not valid Python: {error.msg}"
            raise InputError(message, "Correct it, and build the wheel again.") from error

    def _use_rocm_hook(self, member: str) -> None:
        text = self._hooks.files[member] = _ROCM_INIT.format(shim=self._shim).encode()
        if member in self._reader and self._reader.read(member) != text:
            self._hooks.warnings.append(
                f"{member} was replaced; name with --dlopen and --global whatever it loaded "
                "that no binary links to"
            )


def _extension_module(own: WheelBinary) -> str | None:
    """The module that a file is, as a path with no suffix."""
    folder, name = posixpath.split(own.path)
    match = _EXTENSION.fullmatch(name)
    module = posixpath.join(folder, match[1]) if match else ""
    if not match or match[1] == "__init__" or not _is_importable(module):
        return None
    entry_points = {f"PyInit_{match[1]}", f"PyModExport_{match[1]}"}
    try:
        with own.file.open("rb") as file:
            return module if any(read_symbols(file, own.elf).exported(entry_points)) else None
    except InputError as error:
        raise InputError(f"{own.member}: {error.message}", error.hint) from error


def _is_importable(module_path: str) -> bool:
    return all(part.isidentifier() for part in module_path.split("/"))
