"""The errors that reach a user: each names its cause and, in `hint`, the fix."""

from collections.abc import Collection, Iterable


class ProdwheelsError(Exception):
    """The work ran and failed."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class InputError(ProdwheelsError):
    """Bad usage, or input that cannot be read."""

    exit_code = 2


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint naming the choices nearest to a mistyped word, or else all of them."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    near = get_close_matches(word.lower(), by_lower_case, n=3, cutoff=0.7)
    if near:
        return f"Did you mean {' or '.join(by_lower_case[name] for name in near)}?"
    return f"Choose from: {', '.join(sorted(by_lower_case.values())) or '(none)'}."


def refuse_unknown(
    kind: str, names: Iterable[str], known: Collection[str], origin: str = ""
) -> None:
    """Raise InputError for a name that is not among the known ones.

    `origin` says where the names were written, if that is not plain.
    """
    for name in names:
        if name not in known:
            where = f"{origin}: " if origin else ""
            raise InputError(f"{where}unknown {kind} '{name}'", suggest(name, known))
