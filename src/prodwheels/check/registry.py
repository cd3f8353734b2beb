"""Which file a rocm_sdk short name stands for, by the registry that the install holds."""

import ast
import posixpath
from fnmatch import fnmatchcase
from typing import NamedTuple

from prodwheels.check.folding import called_name
from prodwheels.check.install import Install
from prodwheels.linkage import Library, closure
from prodwheels.wheelset.python_source import assignments, literal, parse


class _Entry(NamedTuple):
    pattern: str  # Empty for a library of another operating system.
    optional: bool = False


class Registry:
    def __init__(self, install: Install) -> None:
        self._install = install
        sources = {path: text for w in install.wheels for path, text in w.sources.items()}
        ours = _our_entries(sources.get("rocm_sdk/_registry.py", b""))
        # AMD's `rocm` is no wheel, but each of its wheels carries a copy of the registry.
        copies = (text for path, text in sources.items() if path.endswith("/_dist_info.py"))
        self._entries = ours or next(filter(None, map(_amd_entries, copies)), {})
        self._loads_dependencies = bool(ours)

    def knows(self, name: str) -> bool:
        return name in self._entries or not self._entries

    def libraries(self, name: str) -> list[Library] | None:
        """What preloading a name opens, in order. None if its file is not there."""
        entry = self._entries.get(name) or _Entry(f"lib{name}.so*")
        found = [
            library
            for library in self._install.wheel_of
            if fnmatchcase(posixpath.basename(library.path).lower(), entry.pattern.lower())
        ]
        if not found:
            return [] if entry.optional or not entry.pattern else None
        first = min(found, key=lambda library: (not _in_sdk(library), library.path))
        if not self._loads_dependencies:
            return [first]
        providers = self._install.providers.items()
        return closure([first], {n: list(filter(_in_sdk, p)) for n, p in providers}).libraries


def _in_sdk(library: Library) -> bool:
    return library.path.startswith("_rocm_")


def _our_entries(text: bytes) -> dict[str, _Entry]:
    tree = parse(text)
    libraries = literal(assignments(tree.body).get("LIBRARIES")) if tree else None
    entries = {}
    for name, row in libraries.items() if isinstance(libraries, dict) else ():
        match row:
            case (_, str(path), *_):
                entries[name] = _Entry(posixpath.basename(path))
    return entries


def _amd_entries(text: bytes) -> dict[str, _Entry]:
    tree, entries = parse(text), {}
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Call) and called_name(node) == "LibraryEntry":
            fields = dict(zip(("shortname", "package", "so_pattern"), node.args, strict=False))
            fields |= {keyword.arg or "": keyword.value for keyword in node.keywords}
            name, pattern = literal(fields.get("shortname")), literal(fields.get("so_pattern"))
            if isinstance(name, str) and isinstance(pattern, str):
                entries[name] = _Entry(pattern, bool(literal(fields.get("optional"))))
    return entries
