"""The values of Python expressions on Linux, as far as the syntax tells. Nothing is run."""

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import Any, NamedTuple

from prodwheels.check.modules import Modules

UNKNOWN = ...
HOLE = "*"  # Stands in a string for a part that is not known.
PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[sd]")

_ON_LINUX = {
    "sys.platform": "linux",
    "platform.system()": "Linux",
    "os.name": "posix",
    "typing.TYPE_CHECKING": False,
    "TYPE_CHECKING": False,
    "__name__": "",  # Never "__main__".
}
_ENVIRONMENT = ("os.getenv", "os.environ.get")  # The user has set nothing.
_MAX_STEPS = 20_000  # For one wheel.
_MAX_DEPTH = 24
_MAX_BINDINGS = 64
_MAX_STRINGS = 64
_MAX_LENGTH = 512

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Scope(NamedTuple):
    """A module or a call of a function, with all that each of its names is ever bound to."""

    module: str
    names: dict[str, list[tuple[ast.AST, "Scope"]]]
    outer: "Scope | None" = None


class Folder:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._scopes: dict[str, Scope] = {}
        self._steps = 0

    def module_scope(self, module: str) -> Scope:
        if module not in self._scopes:
            tree = self._modules.tree(module)
            self._scopes[module] = _scope(module, tree.body if tree else [], None)
        return self._scopes[module]

    def call_scope(self, function: Function, home: Scope, call: ast.Call, caller: Scope) -> Scope:
        scope, signature = _scope(home.module, function.body, home), function.args
        positional = [one.arg for one in (*signature.posonlyargs, *signature.args)]
        given = dict(zip(positional, call.args, strict=False))
        given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        defaults = dict(zip(reversed(positional), reversed(signature.defaults), strict=False))
        for name in (*positional, *(one.arg for one in signature.kwonlyargs)):
            bound = (given[name], caller) if name in given else (defaults.get(name, call), home)
            scope.names.setdefault(name, []).append(bound)
        return scope

    def bindings(self, name: str, scope: Scope, depth: int = 0) -> list[tuple[ast.AST, Scope]]:
        """What a name may stand for, through the imports of the wheel's own modules."""
        while name not in scope.names and scope.outer:
            scope = scope.outer
        found, bound = [], scope.names.get(name, ())
        if len(bound) > _MAX_BINDINGS:
            return []
        for node, home in bound:
            if isinstance(node, ast.ImportFrom) and self._may_go_on(depth):
                module = self._modules.absolute(home.module, import_base(node))
                there = self.bindings(node.names[0].name, self.module_scope(module), depth + 1)
                found += there or [(node, home)]
            else:
                found.append((node, home))
        return found

    def constant(self, node: ast.AST, scope: Scope, depth: int = 0) -> Any:
        """The one value that an expression has, or UNKNOWN."""

        def value(part: ast.AST) -> Any:
            return self.constant(part, scope, depth + 1)

        if not self._may_go_on(depth):
            return UNKNOWN
        if (name := _dotted(node)) in _ON_LINUX:
            return _ON_LINUX[name]
        match node:
            case ast.Constant(known):
                return known
            case ast.Name(name) if len(bound := self.bindings(name, scope)) == 1:
                return self.constant(*bound[0], depth + 1)
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return tuple(map(value, parts))
            case ast.UnaryOp(ast.Not(), operand):
                return UNKNOWN if (known := value(operand)) is UNKNOWN else not known
            case ast.BoolOp(operator, parts):
                values, decides = list(map(value, parts)), isinstance(operator, ast.Or)
                deciding = (v for v in values if v is not UNKNOWN and bool(v) == decides)
                return next(deciding, UNKNOWN if UNKNOWN in values else values[-1])
            case ast.Compare(left, [comparison], [right]):
                return _compared(value(left), comparison, value(right))
            case ast.Call(function, arguments) if _dotted(function) in _ENVIRONMENT:
                return value(arguments[1]) if len(arguments) > 1 else None
            case ast.Call(ast.Attribute(subject, "startswith"), [start]):
                text, prefix = value(subject), value(start)
                if isinstance(text, str) and isinstance(prefix, str):
                    return text.startswith(prefix)
        return UNKNOWN

    def paths(self, node: ast.AST, scope: Scope, depth: int = 0) -> set[str]:
        """How each path that an expression may give ends, with HOLE for what is not known."""

        def ends(*parts: ast.AST) -> set[str]:
            return {path for part in parts for path in self.paths(part, scope, depth + 1)}

        match node if self._may_go_on(depth) else None:
            case ast.Constant(str(text)):
                return {text[-_MAX_LENGTH:]}
            case ast.Name(name) if bound := self.bindings(name, scope):
                return {path for one in bound for path in self.paths(*one, depth + 1)}
            case ast.JoinedStr(parts):
                return _joined(map(ends, parts))
            case ast.BinOp(left, ast.Add(), right):
                return _joined((ends(left), ends(right)))
            case ast.BinOp(template, ast.Mod()) | ast.Call(ast.Attribute(template, "format")):
                return {PLACEHOLDER.sub(HOLE, text) for text in ends(template)}
            case ast.IfExp(test, body, orelse):
                known = self.constant(test, scope)
                return ends(body, orelse) if known is UNKNOWN else ends(body if known else orelse)
            case ast.For(iter=ast.Tuple(parts) | ast.List(parts)):
                return ends(*parts)
            case ast.Call() as call if called_name(call) == "find_library":
                pass  # It asks the system.
            case (
                ast.FormattedValue(last)
                | ast.BinOp(_, ast.Div(), last)
                | ast.Call(_, [*_, last])  # As `join` and `str` do, and whatever finds a file.
                | ast.Call(ast.Attribute(last, "resolve" | "absolute" | "as_posix"))
            ):
                return ends(last)
        return {HOLE}

    def _may_go_on(self, depth: int) -> bool:
        self._steps += 1
        return depth < _MAX_DEPTH and self._steps < _MAX_STEPS


def called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def import_base(node: ast.ImportFrom) -> str:
    return "." * node.level + (node.module or "")


def own_nodes(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node of a body, without the insides of the functions and classes that it defines."""
    queue = list(body)
    for node in queue:
        yield node
        if not isinstance(node, Function | ast.ClassDef | ast.Lambda):
            queue += ast.iter_child_nodes(node)


def _scope(module: str, body: list[ast.stmt], outer: Scope | None) -> Scope:
    scope = Scope(module, {}, outer)
    sources: dict[ast.AST, ast.AST] = {}
    for node in own_nodes(body):
        match node:
            case ast.Assign(targets, value):
                sources |= dict.fromkeys(targets, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                sources[target] = value
            case ast.For(target):
                sources[target] = node
            case ast.Name(name, ast.Store()):
                # Bound in a way that is not followed, it is bound to something with no value.
                scope.names.setdefault(name, []).append((sources.get(node, ast.Pass()), scope))
            case ast.FunctionDef(name) | ast.ClassDef(name):
                scope.names.setdefault(name, []).append((node, scope))
            case ast.ImportFrom(base, aliases, level):
                for alias in aliases:
                    alone = ast.ImportFrom(base, [alias], level)
                    scope.names.setdefault(alias.asname or alias.name, []).append((alone, scope))
    return scope


def _dotted(node: ast.AST) -> str:
    """`os.name` or `platform.system()`, also where a module is imported as `_os`."""
    suffix = ""
    if isinstance(node, ast.Call) and not node.args:
        node, suffix = node.func, "()"
    while isinstance(node, ast.Attribute):
        suffix = f".{node.attr}{suffix}"
        node = node.value
    name = getattr(node, "id", "")
    return (name.lstrip("_") if suffix else name) + suffix


def _compared(left: Any, comparison: ast.cmpop, right: Any) -> Any:
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    if isinstance(comparison, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
        return (left == right) == isinstance(comparison, ast.Eq | ast.Is)
    is_text = isinstance(left, str) and isinstance(right, str)
    is_listed = isinstance(right, tuple) and UNKNOWN not in right
    if isinstance(comparison, ast.In | ast.NotIn) and (is_text or is_listed):
        return (left in right) == isinstance(comparison, ast.In)
    return UNKNOWN


def _joined(parts: Iterable[set[str]]) -> set[str]:
    choices = islice(product(*map(sorted, parts)), _MAX_STRINGS)
    return {"".join(choice)[-_MAX_LENGTH:] for choice in choices}
