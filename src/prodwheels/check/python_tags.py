"""Whether a wheel's extension modules work on every Python that its tag admits."""

import ctypes
import re
import sys
from collections.abc import Collection, Container, Iterator
from functools import cache

from prodwheels.check.install import Install
from prodwheels.check.modules import module_name
from prodwheels.linkage import Library
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, error_if, listing
from prodwheels.wheelset.pythons import Python, admitted_pythons, describe_pythons

_FOR_ONE_PYTHON = re.compile(r"\.cpython-3(\d{1,2})(t?)[dm]*-[\w-]+\.so$")
_C_API = re.compile("_?Py[A-Z_]")
_THIS_PYTHON = Python(sys.version_info.minor, "t" in sys.abiflags)
_ONE_FOR_EACH = "Build a wheel for each Python, tagged as in cp312-cp312"


def check_python_tags(install: Install, in_use: Container[Library]) -> Iterator[Finding]:
    for wheel, libraries in install.libraries.items():
        pythons = admitted_pythons(wheel.tags, wheel.requires_python)
        # Free-threaded Pythons take any `py3` wheel, but only a tag that names them is a claim.
        claimed = {python for python in pythons if not python.is_free_threaded} or pythons
        modules = [lib for lib in libraries if lib in install.extensions and _is_importable(lib)]
        if claimed and modules:
            yield from _file_names(install, wheel, modules, claimed)
            portable = [module for module in modules if not _named_python(module)]
            yield from _symbols(install, wheel, portable, claimed, in_use)


def _is_importable(module: Library) -> bool:
    folders = module.path.split("/")[:-1]
    return all(part.isidentifier() for part in folders)


def _named_python(library: Library) -> Python | None:
    match = _FOR_ONE_PYTHON.search(library.path)
    return Python(int(match[1]), bool(match[2])) if match else None


def _tag(wheel: WheelReport) -> str:
    return "-".join(wheel.path.stem.split("-")[-3:-1])


def _file_names(
    install: Install, wheel: WheelReport, modules: list[Library], claimed: Collection[Python]
) -> Iterator[Finding]:
    """Report modules that are named for another Python.

    Python passes over a module whose suffix names another version.
    """
    builds: dict[str, dict[Python | None, Library]] = {}
    for module in modules:
        builds.setdefault(module_name(module.path), {})[_named_python(module)] = module
    paths = set(install.paths[wheel])
    for name, files in builds.items():
        stem, library = name.replace(".", "/"), next(iter(files.values()))
        lacking = [python for python in claimed if python not in files]
        if None in files or not lacking or {f"{stem}.py", f"{stem}/__init__.py"} & paths:
            continue
        symbols, last = install.binary_of[library].symbols, name.rpartition(".")[2]
        if symbols and not symbols.defines(f"PyInit_{last}", f"PyModExport_{last}"):
            continue  # It is only named like a module, and is opened by its path.
        built = describe_pythons(filter(None, files))
        cause = (
            f"it is a module for Python {built} only, "
            f"but the tag {_tag(wheel)} installs it on {describe_pythons(lacking)}"
        )
        fix = f"{_ONE_FOR_EACH}; or build it with Py_LIMITED_API, and name it NAME.abi3.so."
        # Several builds are a deliberate choice, which only Requires-Python fails to tell.
        if is_choice := len(files) > 1 and len(lacking) < len(claimed):
            fix = "Add the missing builds, or narrow the wheel's Requires-Python."
        # A guard around the import only hides that the module's kernels are lost.
        severity = error_if(not is_choice and _is_in_a_package(stem, paths))
        message = f"{cause}, where `import {name}` fails"
        yield install.finding("python-tag", severity, library, message, fix, cause)


def _is_in_a_package(stem: str, paths: Container[str]) -> bool:
    """Whether a file can be imported.

    False for a file in a package's data folder. Namespaces are only at the top.
    """
    parts = stem.split("/")
    inits = ["/".join((*parts[:depth], "__init__.py")) in paths for depth in range(1, len(parts))]
    return inits == sorted(inits)


def _symbols(
    install: Install,
    wheel: WheelReport,
    modules: list[Library],
    claimed: Collection[Python],
    in_use: Container[Library],
) -> Iterator[Finding]:
    """A module whose name ties it to no Python may use only the stable ABI of the oldest."""
    if len(claimed) == 1 and _THIS_PYTHON not in claimed:
        return
    loader, oldest = install.loader(), min(claimed)
    loads = [loader.load(module.path) for module in modules]
    linked = dict.fromkeys(library for load in loads for library in load.scope)
    is_whole = not any(load.missing for load in loads)
    for library in (library for library in linked if install.wheel_of[library] is wheel):
        used = _c_api_used(install, library)
        absent = [name for name in used if _THIS_PYTHON in claimed and not _is_here(name)]
        if not is_whole:  # A name that no Python is known to have may be the missing library's.
            used = [name for name in used if _is_here(name) or name in _stable_abi()]
            absent = [name for name in absent if name in used]
        beyond = [n for n in used if len(claimed) > 1 and _stable_since(n) > oldest.minor]
        if absent:
            cause = f"the tag {_tag(wheel)} admits Python {_THIS_PYTHON}, which cannot load it"
            message = f"{cause}: there is no {listing(absent)}"
        elif beyond:
            cause = (
                f"it goes beyond the stable ABI of Python {oldest}, "
                f"so it may fail on some that the tag {_tag(wheel)} admits"
            )
            message = f"{cause}: it uses {listing(beyond)}"
        else:
            continue
        fix = f"{_ONE_FOR_EACH}; or build it with Py_LIMITED_API=0x03{oldest.minor:02X}0000."
        severity = error_if(bool(absent) and library in in_use)
        yield install.finding("python-tag", severity, library, message, fix, cause)


def _c_api_used(install: Install, library: Library) -> list[str]:
    """What it takes from the interpreter. A binding library may have such names of its own."""
    symbols = install.binary_of[library].symbols
    undefined = symbols.undefined() if symbols else ()
    names = {s.name for s in undefined if s.binding != "weak" and _C_API.match(s.name)}
    unusual = {name for name in names if not _is_here(name) and name not in _stable_abi()}
    for other, binary in install.binary_of.items() if unusual else ():
        if other.elf.kind == "shared" and binary.symbols and not other.name.startswith("libpython"):
            names -= binary.symbols.defines(*unusual)
    return sorted(names)


@cache
def _is_here(name: str) -> bool:
    """Whether the running interpreter exports a symbol: the one Python that can be asked."""
    return hasattr(ctypes.pythonapi, name)


def _stable_since(name: str) -> int:
    """The minor version that added a symbol to the stable ABI."""
    return _stable_abi().get(name, sys.maxsize)


@cache
def _stable_abi() -> dict[str, int]:
    from abi3info import DATAS, FUNCTIONS

    members = (*FUNCTIONS.items(), *DATAS.items())
    return {symbol.name: member.added.minor for symbol, member in members}
