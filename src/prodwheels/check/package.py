"""What a package's Python code does with native files: opens them, looks for them, imports them."""

import ast
import posixpath
import re
from collections.abc import Container, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from prodwheels.check.flow import sure_calls, sure_statements
from prodwheels.check.folding import HOLE, PLACEHOLDER, Folder, Scope, called_name, import_base
from prodwheels.check.modules import Modules, is_test, module_name, with_parents
from prodwheels.scan import WheelReport, installed_path
from prodwheels.scan.python_files import OPENERS, PATHFINDER, opens_libraries

_STATEMENT = re.compile(rb"\n(?=[^\s#)\]}])")
_DEFINITION = re.compile(rb"(def|class) +(\w+)")
# Each branch starts with a plain character, which lets the search skip ahead to one.
_STRING = re.compile(rb"""#[^\n]*|"[^"'\n]{2,200}"|'[^"'\n]{2,200}'""")
_FILE_NAME = re.compile(r"[\w+.*?\[\]-]+")
_GLOB = re.compile(r"[*?\[]")
_HAS_A_STEM = re.compile(r"(?!lib[^\w])[\w+-]{2}")
_MAX_STRINGS = 4096  # In one file.
_MAX_GLOBS = 1024  # For one wheel, as are the next two.
_MAX_CALLS = 256
_MAX_CALLED_NODES = 200_000
_MAX_IMPORTERS = 4  # How far up a chain of imports a guard is looked for.


class Opening(NamedTuple):
    """A call that every import of the package makes, and that fails the import if it fails."""

    file: str
    names: frozenset[str]  # What the library may be called: a file name, a glob or a stem.


class Package:
    def __init__(self, wheel: WheelReport) -> None:
        self.modules = Modules(wheel)
        self._folder = Folder(self.modules)
        # The modules that open libraries.
        self.loaders = {
            module_name(installed_path(path)): text
            for path, text in wheel.sources.items()
            if opens_libraries(text) and "_preload/" not in path and not path.startswith("rocm_sdk")
        }
        self._calls_left, self._nodes_left = _MAX_CALLS, _MAX_CALLED_NODES
        self._sure: dict[str, set[str]] = {}
        self._optional: dict[str, bool] = {}

    @cached_property
    def named(self) -> dict[str, dict[str, None]]:
        """The `file_names` in each of the loaders."""
        return {module: dict.fromkeys(file_names(text)) for module, text in self.loaders.items()}

    def openings(self, loaders: Iterable[str], across_modules: bool) -> Iterator[Opening]:
        """Those made by these modules, and perhaps by others that call their functions."""
        modules, starts, helpers = self.modules, [], set()
        for module in loaders:
            functions, opens_itself = _opening_functions(self.loaders[module])
            helpers |= {f"{module}.{function}" for function in functions}
            starts += [module] if opens_itself else []
        if helpers and across_modules:
            eager = (module for module in modules.eager if module in modules.members)
            starts += (m for m in eager if not helpers.isdisjoint(modules.imports(m, False)))
        names = {helper.rpartition(".")[2] for helper in helpers}
        for module in dict.fromkeys(starts):
            if tree := modules.tree(module):
                found = list(self._opened(tree.body, self._folder.module_scope(module), names))
                if found and (module in modules.roots or modules.is_eager(module)):
                    yield from found

    @cached_property
    def all_openings(self) -> list[Opening]:
        return list(self.openings(self.loaders, across_modules=True))

    def _opened(self, body: list[ast.stmt], scope: Scope, helpers: set[str]) -> Iterator[Opening]:
        for statement in sure_statements(body, scope, self._folder):
            for call in sure_calls(statement):
                name = called_name(call)
                if isinstance(call.func, ast.Name) and name in helpers:
                    match self._folder.bindings(name, scope):
                        case [(ast.FunctionDef() as function, home)] if self._may_call(function):
                            inner = self._folder.call_scope(function, home, call, scope)
                            yield from self._opened(function.body, inner, helpers)
                elif name in OPENERS and call.args:
                    paths = self._folder.paths(call.args[0], scope)
                    file = self.modules.members[scope.module].name
                    yield Opening(file, frozenset(map(posixpath.basename, paths)))

    def _may_call(self, function: ast.FunctionDef) -> bool:
        self._calls_left -= 1
        if self._calls_left <= 0 or self._nodes_left <= 0:
            return False
        self._nodes_left -= sum(1 for _ in ast.walk(function))
        return True

    def looks_for(self, name: str) -> bool:
        """Whether code that opens libraries names this one, be it on import or on request."""
        names, globs = self._sought
        is_named = not names.isdisjoint(with_parents(name))
        return is_named or any(answers_to(name, glob) for glob in globs)

    def opens_only_with_some_versions(self, files: list[str], packages: Container[str]) -> bool:
        """Whether one of these packages' version decides if a module opens these files."""
        for module, text in self.loaders.items():
            if is_test(module) or b"__version__" not in text:
                continue
            names = [name for name in self.named[module] if _HAS_A_STEM.match(name)]
            if any(answers_to(file, name) for file in files for name in names):
                tree = self.modules.tree(module)
                if tree and _version_decides_opening(tree, packages):
                    return True
        return False

    def loader_naming(self, name: str) -> str:
        """A file that opens libraries and holds this one's name, or `z` for libz.so.1; or ""."""
        spellings = {*with_parents(name), name.partition(".")[0].removeprefix("lib")}
        for module, names in self.named.items():
            if not is_test(module) and not spellings.isdisjoint(names):
                return self.modules.members[module].name
        return ""

    @cached_property
    def _sought(self) -> tuple[set[str], list[str]]:
        """The plain names, and the globs."""
        found = set[str]()
        for module, text in self.loaders.items():
            strings = self.named[module]
            stems = filter(_HAS_A_STEM.match, strings)
            found |= {string for string in stems if string.startswith("lib") or ".so" in string}
            # "cublas" is all that cuda.pathfinder is given, or a template such as f"lib{name}.so".
            if PATHFINDER.encode() in text or any(s.startswith(f"lib{HOLE}") for s in strings):
                found |= {f"lib{s}.so" for s in strings if s.isidentifier()}
        return {name.rstrip(".") for name in found}, sorted(filter(_GLOB.search, found))[
            :_MAX_GLOBS
        ]

    @cached_property
    def imports_globally(self) -> bool:
        """Whether it may make a library global in a way that is not followed here."""
        return any(self.modules.holding("RTLD_GLOBAL"))

    def names(self, path: str) -> bool:
        """Whether any of its code names this file of its own in a string."""
        file = posixpath.basename(path)
        stem = file.partition(".")[0]
        quoted = re.compile(
            rb"""["'/]%s(\.so|["'{%%])""" % re.escape(stem.encode(errors="replace"))
        )
        texts = map(self.modules.text, self.modules.holding(stem))
        return self.looks_for(file) or any(map(quoted.search, texts))

    def is_optional(self, module: str, depth: int = 0) -> bool:
        """Whether the package imports it only in a `try`, in a function or on a condition.

        One that no statement imports is for users to import, unless it is private.
        """
        if module not in self._optional:
            self._optional[module] = True  # An import cycle tells nothing.
            self._optional[module] = (
                depth < _MAX_IMPORTERS
                and not self.modules.is_eager(module)
                and self._has_only_guarded_importers(module, depth)
            )
        return self._optional[module]

    def _importers(self, module: str) -> list[str]:
        return [
            name
            for name in self.modules.holding(module.rpartition(".")[2])
            if module in self.modules.imports(name, indented=True)
            # A package is imported with its parts, and tests import whatever there is.
            and not f"{name}.".startswith(f"{module}.")
            and not is_test(name)
        ]

    def _has_only_guarded_importers(self, module: str, depth: int) -> bool:
        if not (importers := self._importers(module)):
            last = module.rpartition(".")[2]
            return not depth and (
                last.startswith("_")
                or any(fnmatchcase(last, glob) for glob in self._computed_imports)
            )
        return all(
            module not in self._sure_imports(name) or self.is_optional(name, depth + 1)
            for name in importers
        )

    def _sure_imports(self, module: str) -> set[str]:
        if module not in self._sure:
            self._sure[module] = set(self._find_sure_imports(module))
        return self._sure[module]

    def _find_sure_imports(self, module: str) -> Iterator[str]:
        if not (tree := self.modules.tree(module)):
            yield from self.modules.imports(module, indented=False)
            return
        for node in sure_statements(tree.body, self._folder.module_scope(module), self._folder):
            if isinstance(node, ast.Import | ast.ImportFrom):
                base = import_base(node) if isinstance(node, ast.ImportFrom) else ""
                yield from self.modules.targets(module, base, (one.name for one in node.names))

    @cached_property
    def _computed_imports(self) -> list[str]:
        """Globs for the modules that it chooses among by name, as in f"pkg._C_{variant}"."""
        modules = (
            m for word in ("import_module", "__import__") for m in self.modules.holding(word)
        )
        strings = (s for module in modules for s in file_names(self.modules.text(module)))
        lasts = {string.rpartition(".")[2] for string in strings}
        return sorted(x for x in lasts if HOLE in x and _HAS_A_STEM.match(x))[:_MAX_GLOBS]


def answers_to(file: str, name: str) -> bool:
    """Whether code that holds `name` may mean this file: it may add the suffix or the version."""
    if not _GLOB.search(name):  # Compiling a pattern for each string would be slow.
        return file == name or file.startswith(f"{name.rstrip('.')}.")
    return fnmatchcase(file, name) or fnmatchcase(file, f"{name.rstrip('.')}.*")


def file_names(text: bytes) -> Iterator[str]:
    """The strings in source code that may end in a file's name, with HOLE for what is filled in."""
    found = dict.fromkeys(map(itemgetter(0), islice(_STRING.finditer(text), _MAX_STRINGS)))
    for string in (one[1:-1] for one in found if not one.startswith(b"#")):
        name = PLACEHOLDER.sub(HOLE, string.decode(errors="replace")).rpartition("/")[2]
        if _FILE_NAME.fullmatch(name):
            yield name


def _version_decides_opening(tree: ast.Module, packages: Container[str]) -> bool:
    """Whether each call of an opener is under an `if` that depends on a package's version."""
    derived: set[str] = set()  # The variables and functions that depend on it, so far.

    def depends(code: ast.AST) -> bool:
        return any(
            node.id in derived if isinstance(node, ast.Name) else _version_of(node) in packages
            for node in ast.walk(code)
        )

    stack: list[tuple[ast.AST, bool]] = [(tree, False)]
    calls = []
    while stack:
        node, is_decided = stack.pop()
        if isinstance(node, ast.Call) and called_name(node) in OPENERS:
            calls.append(is_decided)
        elif isinstance(node, ast.If):
            is_decided = is_decided or depends(node.test)
        elif isinstance(node, ast.FunctionDef) and depends(node):
            derived.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and (is_decided or depends(node)):
            names = (name for name in ast.walk(node) if isinstance(name, ast.Name))
            derived.update(name.id for name in names if isinstance(name.ctx, ast.Store))
        stack += ((child, is_decided) for child in reversed([*ast.iter_child_nodes(node)]))
    return bool(calls) and all(calls)


def _version_of(node: ast.AST) -> str:
    """`torch` for `torch.__version__`, and "" for anything else."""
    match node:
        case ast.Attribute(ast.Name(package), "__version__"):
            return package
    return ""


def _opening_functions(text: bytes) -> tuple[set[str], bool]:
    """A module's functions that lead to an opener, and whether its top level may, by text alone."""
    functions: dict[bytes, bytes] = {}
    top = []
    for statement in _STATEMENT.split(text):
        if not (match := _DEFINITION.match(statement)):
            top.append(statement)
        elif match[1] == b"def":
            functions[match[2]] = statement
    opening = [name for name, body in functions.items() if opens_libraries(body)]
    others = functions.keys() - opening
    for called in islice(opening, _MAX_CALLS):
        callers = sorted(name for name in others if called in functions[name])
        opening += callers
        others.difference_update(callers)
    rest = b"\n".join(top)
    opens_itself = opens_libraries(rest) or any(name in rest for name in opening[:_MAX_CALLS])
    return {name.decode() for name in opening}, opens_itself
