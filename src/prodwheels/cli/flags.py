"""What the commands' arguments have in common."""

import argparse
from pathlib import Path
from typing import Any

_NOT_FOR_THE_API = ("command", "run", "json", "debug", "verbose")


def keywords(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments that were given, as keywords of the command's function in the API.

    Every one is passed on, so a flag that the function lacks fails, and is never dropped.
    """
    given = vars(args).items()
    return {k: value for k, value in given if k not in _NOT_FOR_THE_API and value is not None}


def add_recipe_dir(parser: argparse._ActionsContainer, text: str) -> None:
    parser.add_argument("--recipe-dir", action="append", type=Path, metavar="DIR", help=text)
