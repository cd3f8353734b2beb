"""Write docs/commands.md from the command line's own parser."""

import argparse
from pathlib import Path

from prodwheels.cli import COMMANDS, build_parser
from prodwheels.files import write_text

PAGE = Path(__file__).resolve().parents[1] / "docs/commands.md"
_HEAD = """# Commands

<!-- Written by scripts/command_reference.py. -->

`prodwheels` and `python build_prod_wheels.py` are the same program. Every command also takes:

| Argument | Meaning |
|---|---|
| `--json` | print one JSON object with `"schema": 1`; progress goes to standard error |
| `--debug` | show tracebacks |

The exit status is 0 for success, 1 if the work ran and failed or found an error, 2 for bad usage
or unreadable input, and 130 after Ctrl-C.

Wherever targets are named, `@FILE` reads them from a file, in which `#` starts a comment. Each
command is also a function of [the Python API](api.md).
"""
_COMMON = ("help", "json", "debug")


def page() -> str:
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    lines, rows_of = [], {}
    for name in COMMANDS:
        parser = commands.choices[name]
        rows = rows_of[name] = [
            _row(action)
            for action in parser._actions
            if action.dest not in _COMMON and action.help != argparse.SUPPRESS
        ]
        lines += [f"## {name}", "", str(parser.description), ""]
        if name == "build":
            lines += ["It takes the arguments of `plan`, and these.", ""]
            rows = [row for row in rows if row not in rows_of["plan"]]
        examples = [line.strip() for line in (parser.epilog or "").splitlines()[1:]]
        lines += ["| Argument | Meaning |", "|---|---|", *rows, "", "```sh", *examples, "```", ""]
    return "\n".join([_HEAD, *lines])


def _row(action: argparse.Action) -> str:
    choices = "|".join(map(str, action.choices or ()))
    value = "" if action.nargs == 0 else action.metavar or choices or action.dest.upper()
    value = f"{value}..." if action.nargs in ("*", "+") else value
    usage = f"{', '.join(action.option_strings)} {value}".strip()
    meaning = (action.help or "") % vars(action)
    return "| {} | {} |".format(*(cell.replace("|", r"\|") for cell in (f"`{usage}`", meaning)))


if __name__ == "__main__":
    write_text(PAGE, page())
