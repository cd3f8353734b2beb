"""Putting an import ahead of a module's first statement.

By tokens, not by a syntax tree: the module may be for a newer Python than ours.
"""

import io
import re
import tokenize
from collections.abc import Iterator

_NOT_CODE = (tokenize.COMMENT, tokenize.NL, tokenize.ENDMARKER)
_F_STRING = re.compile(r"[rR]?[fF]")


def with_first_import(source: bytes, module: str) -> bytes:
    """Insert an import at the top of a module.

    Only the docstring and `from __future__` imports stay ahead. Raises SyntaxError.
    """
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
    try:
        lines = io.StringIO(source.decode(encoding), newline="").readlines()
        first = next(_ordinary_statements(lines), None)
    except (ValueError, LookupError, tokenize.TokenError) as error:  # Also from odd encodings.
        raise SyntaxError(str(error)) from error
    if first and [token.string for token in first] == ["import", module]:
        return source
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    added = f"import {module}  # Loads shared libraries. Added by `prodwheels repair`.{newline}"
    if not first:
        lines.append(newline + added if lines and not lines[-1].endswith("\n") else added)
    elif first[0].start[1] == 0:
        lines.insert(first[0].start[0] - 1, added)
    else:
        row, column = first[0].start
        lines[row - 1] = f"{lines[row - 1][:column]}import {module}; {lines[row - 1][column:]}"
    return "".join(lines).encode(encoding)


def _ordinary_statements(lines: list[str]) -> Iterator[list[tokenize.TokenInfo]]:
    for number, statement in enumerate(_statements(lines)):
        is_future = [token.string for token in statement[:2]] == ["from", "__future__"]
        is_docstring = number == 0 and all(
            token.string in "()"
            or (token.type == tokenize.STRING and not _F_STRING.match(token.string))
            for token in statement
        )
        if not is_future and not is_docstring:
            yield statement


def _statements(lines: list[str]) -> Iterator[list[tokenize.TokenInfo]]:
    source = (line.rstrip("\r\n") + "\n" for line in lines)
    statement: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(lambda: next(source, "")):
        if token.type == tokenize.NEWLINE or token.exact_type == tokenize.SEMI:
            if statement:
                yield statement
            statement = []
        elif token.type not in _NOT_CODE:
            statement.append(token)
