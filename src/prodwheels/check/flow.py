"""Which statements of a module are sure to run on import, with no handler to hide a failure."""

import ast
from collections.abc import Generator, Iterator

from prodwheels.check.folding import UNKNOWN, Folder, Function, Scope, called_name, own_nodes

_LEAVES = (ast.Return, ast.Break, ast.Continue)
_MAY_NOT_RUN = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.DictComp)
_MAX_NESTING = 64


def sure_statements(
    body: list[ast.stmt], scope: Scope, folder: Folder, depth: int = 0
) -> Generator[ast.stmt, None, bool]:
    """The simple statements among them. It returns whether what follows is sure to run too."""
    for statement in body if depth < _MAX_NESTING else ():
        match statement:
            case ast.If(test) if (known := folder.constant(test, scope)) is not UNKNOWN:
                inner = statement.body if known else statement.orelse
            case ast.For(iter=ast.Tuple([_, *_]) | ast.List([_, *_])) if not _leaves(statement):
                inner = statement.body
            case ast.With(items) if not any(map(_suppresses, items)):
                inner = statement.body
            case ast.Try() if _passes_failures_on(statement):
                inner = [*statement.body, *statement.orelse, *statement.finalbody]
            case _:
                if not hasattr(statement, "body") and not isinstance(statement, ast.Match):
                    yield statement
                if _leaves(statement):
                    return False
                continue
        if not (yield from sure_statements(inner, scope, folder, depth + 1)):
            return False
    return True


def sure_calls(statement: ast.stmt) -> Iterator[ast.Call]:
    queue: list[ast.AST] = [statement]
    for node in queue:
        if isinstance(node, ast.Call):
            yield node
        if not isinstance(node, _MAY_NOT_RUN):
            queue += ast.iter_child_nodes(node)


def _leaves(statement: ast.stmt) -> bool:
    if isinstance(statement, Function):
        return False
    return any(isinstance(node, _LEAVES) for node in own_nodes([statement]))


def _suppresses(item: ast.withitem) -> bool:
    return isinstance(item.context_expr, ast.Call) and called_name(item.context_expr) == "suppress"


def _passes_failures_on(tried: ast.Try) -> bool:
    """Whether a failure stays one: each handler raises, or only tries the same thing again."""
    first, lasts = tried.body[0], (handler.body[-1] for handler in tried.handlers)
    if not (others := [last for last in lasts if not isinstance(last, ast.Raise)]):
        return True
    if isinstance(first, ast.Pass | ast.Try) or any(type(x) is not type(first) for x in others):
        return False
    try:
        return len(set(map(ast.dump, (first, *others)))) == 1
    except (RecursionError, ValueError):  # Too deep, or a number that is too long to write.
        return False
