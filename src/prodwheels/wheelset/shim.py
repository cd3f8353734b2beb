"""The shim: a top-level package `_<distribution>_preload`, which loads libraries when imported.

Its `__init__.py` holds literals that a reader can take with `ast.literal_eval`:

    FORMAT     1
    IMPORTS    packages imported first, since they load their own libraries (torch, for torchvision)
    LIBRARIES  the rows that `_loader.preload` takes, dependencies first: SONAME, distribution,
               top-level package (a last `*` is a wildcard), path in it, who needs it, global
    VERSIONS   each of those distributions' version
    PINS       the requirements that repair wrote into METADATA

The wheel's own modules reach it by the statement `import _<distribution>_preload`, in a package's
`__init__.py`, in a single module, or in `_rocm_init.py`.
"""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from prodwheels import resources
from prodwheels.archive import WheelReader
from prodwheels.errors import InputError
from prodwheels.wheelset.python_source import assignments, literal, parse

FORMAT = 1
_MAX_BYTES = 1 << 20  # A syntax tree takes hundreds of times as much memory as its text.

_TEMPLATE = '''\
"""Loads the shared libraries that this package needs. Written by `prodwheels repair`."""

from ._loader import preload

FORMAT = {format}
IMPORTS = {imports}
# SONAME, distribution, top-level package, path in it, who needs it, whether it is global.
LIBRARIES = {libraries}
VERSIONS = {versions}
PINS = {pins}

for _name in IMPORTS:
    __import__(_name)
HANDLES = preload(LIBRARIES, VERSIONS)
'''


class Preload(NamedTuple):
    soname: str
    distribution: str
    package: str
    path: str
    needed_by: str
    is_global: bool


@dataclass(frozen=True)
class Shim:
    imports: tuple[str, ...] = ()
    libraries: tuple[Preload, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    pins: tuple[str, ...] = ()


def shim_package(distribution: str) -> str:
    """The shim's name, from a normalised distribution name."""
    return f"_{distribution.replace('-', '_')}_preload"


def shim_files(package: str, shim: Shim) -> dict[str, bytes]:
    source = _TEMPLATE.format(
        format=FORMAT,
        imports=_lines(shim.imports),
        libraries=_lines(map(tuple, shim.libraries)),
        versions=ascii(dict(shim.versions)),
        pins=_lines(shim.pins),
    )
    return {
        f"{package}/__init__.py": source.encode(),
        f"{package}/_loader.py": (resources.runtime_dir() / "_loader.py").read_bytes(),
    }


def read_shim(wheel: WheelReader) -> Shim | None:
    """What the shim of a repaired wheel preloads and pins. It is parsed, never run."""
    member = f"{shim_package(wheel.name)}/__init__.py"
    if member not in wheel:
        return None
    tree = parse(wheel.read(member, _MAX_BYTES))
    if shim := tree and parse_shim(tree):
        return shim
    raise InputError(
        f"{wheel.path}: {member} is not a shim that this prodwheels can read",
        "Use the prodwheels that repaired it, or start from the wheel as it was built.",
    )


def parse_shim(tree: ast.Module) -> Shim | None:
    """The shim in this syntax tree, or None if it is of another format or damaged."""
    values = assignments(tree.body)
    version, imports, rows, pins = (
        literal(values.get(name)) for name in ("FORMAT", "IMPORTS", "LIBRARIES", "PINS")
    )
    if version != FORMAT or not isinstance(rows, tuple) or not isinstance(imports, tuple):
        return None
    libraries = []
    for row in rows:
        match row:
            case (str(soname), str(distribution), str(package), str(path), needed_by, is_global):
                fields = (soname, distribution, package, path, str(needed_by), bool(is_global))
                libraries.append(Preload(*fields))
            case _:
                return None
    written = tuple(map(str, pins)) if isinstance(pins, tuple) else ()
    return Shim(tuple(map(str, imports)), tuple(libraries), pins=written)


def _lines(values: Iterable[object]) -> str:
    # ascii() keeps whatever a wheel named its files a string literal, never code.
    body = "".join(f"    {value!a},\n" for value in values)
    return f"(\n{body})" if body else "()"
