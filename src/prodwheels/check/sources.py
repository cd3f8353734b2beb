"""The preloads that are plain to see in a wheel's Python code: all that a strict check counts."""

import ast
import posixpath
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from prodwheels.check.folding import called_name, import_base
from prodwheels.check.modules import Modules
from prodwheels.scan import WheelReport, installed_path
from prodwheels.wheelset.python_source import assignments, literal, parse
from prodwheels.wheelset.shim import parse_shim

_SHIM = re.compile(r"(_\w+_preload)/__init__\.py")
_SDK_CALLS = ("initialize_process", "preload_libraries")
_LIBRARY_NAME = re.compile(r"[\w+.*?\[\]-]+\.so[\d.*?\[\]-]*")
_OPENERS = (b"CDLL", b"LoadLibrary", b"load_library")
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
_MAY_NAME_ONE = tuple(map(str.encode, (".so", *_SDK_CALLS)))
_MAX_TEXT = 512
_MAX_MENTIONED = 1024


class ShimRow(NamedTuple):
    source: str
    soname: str
    distribution: str
    path: str  # From site-packages; its first folder may end in a `*`.
    is_global: bool


class ShortName(NamedTuple):
    source: str
    name: str
    is_global: bool


@dataclass
class Preloads:
    imports: list[str] = field(default_factory=list)  # Top-level packages.
    rows: list[ShimRow] = field(default_factory=list)  # From the shim that `repair` writes.
    short_names: list[ShortName] = field(default_factory=list)  # Given to rocm_sdk.
    # Libraries that code which uses ctypes names, and whether it speaks of RTLD_GLOBAL.
    mentioned: dict[str, bool] = field(default_factory=dict)
    uses_global: bool = False
    idle: list[str] = field(default_factory=list)  # Preload hooks that nothing imports.
    unread: list[str] = field(default_factory=list)


def read_preloads(wheel: WheelReport, modules: Modules) -> Preloads:
    found = Preloads()
    texts = {installed_path(name): text for name, text in wheel.sources.items()}
    # Any module may import a shim, but a hook or a helper runs only if something imports it.
    queue = [path for path, text in texts.items() if _runs_unasked(path, text)]
    waiting: dict[str, list[str]] = {}
    for path in texts.keys() - queue:
        waiting.setdefault(_module_name(path), []).append(path)
    for path in queue:
        tree = modules.parse(texts[path])
        nodes = _nodes(tree, texts[path]) if tree else []
        # It may be for a newer Python than ours, and still import a shim.
        for module in _imported(nodes) if tree else _plain_imports(texts[path]):
            found.imports.append(module.partition(".")[0])
            queue += sorted(p for part in module.split(".") for p in waiting.pop(part, ()))
        if tree is None:
            words = (*_OPENERS, *map(str.encode, _SDK_CALLS))
            if _is_hook(path) or any(word in texts[path] for word in words):
                found.unread.append(path)
        elif _SHIM.fullmatch(path):
            _read_shim(path, tree, found)
        elif not path.startswith("rocm_sdk") and "_preload/" not in path:
            _read_calls(path, nodes, texts[path], found)
    found.idle = sorted(path for paths in waiting.values() for path in paths if _is_hook(path))
    return found


def _nodes(tree: ast.Module, text: bytes) -> list[ast.AST]:
    """Every statement, but only the expressions that may name a library: the rest are too many."""
    lines = text.splitlines()
    words = [word for word in _MAY_NAME_ONE if word in text]
    numbers = sorted(n for word in words for n, line in enumerate(lines, 1) if word in line)
    nodes: list[ast.AST] = list(tree.body)
    for node in nodes:
        first, last = getattr(node, "lineno", 0), getattr(node, "end_lineno", len(lines))
        if bisect_left(numbers, first) < bisect_right(numbers, last):
            nodes += ast.iter_child_nodes(node)
        elif not isinstance(node, ast.expr):
            nodes += (child for field in _BLOCKS for child in getattr(node, field, ()))
    return nodes


def _is_hook(path: str) -> bool:
    return bool(_SHIM.fullmatch(path)) or path.endswith("/_rocm_init.py")


def _runs_unasked(path: str, text: bytes) -> bool:
    if _is_hook(path):
        return False
    imports_shim = b"_preload" in text and re.search(rb"import _\w+_preload\b", text)
    return "/" not in path or path.endswith("/__init__.py") or bool(imports_shim)


def _module_name(path: str) -> str:
    return posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))


def _imported(nodes: list[ast.AST]) -> Iterator[str]:
    """The dotted names that the nodes import. A relative one starts with a dot."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = import_base(node)[:_MAX_TEXT]
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _plain_imports(text: bytes) -> Iterator[str]:
    for line in text.splitlines():
        if line.lstrip().startswith((b"import ", b"from ")) and (tree := parse(line.lstrip())):
            yield from _imported(list(tree.body))


def _read_shim(path: str, tree: ast.Module, found: Preloads) -> None:
    if not (shim := parse_shim(tree)):
        found.unread.append(path)
        return
    found.imports += shim.imports
    found.rows += (
        ShimRow(path, row.soname, row.distribution, f"{row.package}/{row.path}", row.is_global)
        for row in shim.libraries
    )


def _read_calls(path: str, nodes: list[ast.AST], text: bytes, found: Preloads) -> None:
    is_global = b"RTLD_GLOBAL" in text
    found.uses_global |= is_global
    if any(opener in text for opener in _OPENERS):
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                name = posixpath.basename(node.value[-_MAX_TEXT:])
                has_room = len(found.mentioned) < _MAX_MENTIONED
                if has_room and ".so" in name and _LIBRARY_NAME.fullmatch(name):
                    found.mentioned[name] = is_global
    if not any(call.encode() in text for call in _SDK_CALLS):
        return
    values = assignments(nodes)
    for node in nodes:
        if isinstance(node, ast.Call) and called_name(node) in _SDK_CALLS:
            keywords = {keyword.arg: keyword.value for keyword in node.keywords}
            is_global = literal(keywords.get("rtld_global")) is not False
            listed = [keywords["preload_shortnames"]] if "preload_shortnames" in keywords else []
            for argument in (*node.args, *listed):
                names = _strings(argument, values)
                found.unread += [path] if names is None else []
                found.short_names += (ShortName(path, name, is_global) for name in names or ())


def _strings(node: ast.expr, values: dict[str, ast.expr]) -> list[str] | None:
    node = node.value if isinstance(node, ast.Starred) else node
    value = literal(values.get(node.id) if isinstance(node, ast.Name) else node)
    if isinstance(value, str):
        return [value]
    is_list = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
    return list(value) if is_list else None
