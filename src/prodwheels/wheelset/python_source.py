"""Reading values out of a wheel's Python code, which is parsed and never run."""

import ast
import re
import warnings
from itertools import islice
from typing import Any

_MAX_TOKENS = 200_000  # Each can take half a kilobyte in a syntax tree.
_TOKEN = re.compile(rb"\w+|\S")


def parse(text: bytes) -> ast.Module | None:
    if len(text) > _MAX_TOKENS and next(islice(_TOKEN.finditer(text), _MAX_TOKENS, None), None):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def literal(node: ast.expr | None) -> Any:
    """The value of an expression, or None if it takes running to tell."""
    try:
        return ast.literal_eval(node) if node else None
    except (ValueError, TypeError, RecursionError, MemoryError):
        return None


def assignments(nodes: list[Any]) -> dict[str, ast.expr]:
    found = {}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                found.update({name: value} if value else {})
    return found
