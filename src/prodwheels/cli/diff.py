"""`prodwheels diff`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels import api
from prodwheels.cli.flags import add_recipe_dir, keywords
from prodwheels.cli.output import Output
from prodwheels.cli.text import counted, printable
from prodwheels.sizes import format_size

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.diff import Change, Difference

_EXAMPLES = """examples:
  prodwheels diff yesterday today
  prodwheels diff last-good.json wheelhouse --save candidate.json"""

_WORDS = {"gained": "new", "lost": "gone", "changed": "changed"}
_FILES_SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    side = "a wheel, a folder of wheels, or a saved .json summary"
    parser.add_argument("old", metavar="OLD", type=Path, help=side)
    parser.add_argument("new", metavar="NEW", type=Path, help="the same")
    parser.add_argument(
        "--save", metavar="FILE.json", type=Path, help="keep NEW's summary, to be a later OLD"
    )
    add_recipe_dir(parser, "your recipes, whose features are then compared too")


def run(args: argparse.Namespace, output: Output) -> int:
    flags = keywords(args)
    result = api.diff([flags.pop("old"), flags.pop("new")], **flags, progress=output.progress)
    return output.result(result, lambda console: render(result, console))


def render(difference: "Difference", console: "Console") -> None:
    for line in lines(difference):
        console.print(printable(line))


def lines(difference: "Difference") -> Iterator[str]:
    files: dict[str, list[Change]] = {}
    for change in difference.changes:
        if change.kind == "file":
            files.setdefault(change.wheel, []).append(change)
        else:
            yield f"{_WORDS[change.change]}: {_described(change)} ({change.wheel})"
    for pair in difference.wheels:
        if pair.old and pair.new and (pair.old != pair.new or pair.wheel in files):
            versions = " -> ".join(dict.fromkeys((pair.old.version, pair.new.version)))
            growth = format_size(pair.new.size - pair.old.size, signed=True)
            yield f"{pair.wheel} {versions}: {format_size(pair.new.size)} ({growth})"
            yield from _file_lines(files.get(pair.wheel, []))
    if not difference.changes:
        yield "no differences"


def _described(change: "Change") -> str:
    where = ", ".join(change.where[:4]) + (f" and {n} more" if (n := len(change.where[4:])) else "")
    match change.kind:
        case "dependency":
            verb = "needed" if change.change == "gained" else "once needed"
            return f"{change.name}, {verb} by {where}"
        case "target":
            return f"{change.name} code in {where}"
        case "wheel" | "library":
            return f"{change.kind} {change.name}, {format_size(abs(change.size))}"
    return f"{change.kind} {change.name}"


def _file_lines(changes: "list[Change]") -> Iterator[str]:
    for change in sorted(changes, key=lambda change: -abs(change.size))[:_FILES_SHOWN]:
        yield f"  {_WORDS[change.change]}: {change.name} ({format_size(change.size, signed=True)})"
    if len(changes) > _FILES_SHOWN:
        yield f"  and {counted(len(changes) - _FILES_SHOWN, 'more file')}; --json lists them all"
