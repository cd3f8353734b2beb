"""`prodwheels check`."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels import api
from prodwheels.cli.flags import add_recipe_dir, keywords
from prodwheels.cli.output import Output
from prodwheels.cli.text import counted, printable

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.check import CheckReport, Cover, Coverage

_EXAMPLES = """examples:
  prodwheels check wheelhouse
  prodwheels check wheelhouse --targets gfx90a,gfx942 --require kineto
  prodwheels check torch-*.whl providers --allow-external libmpi.so.40 --budget torch=900MB"""

_STYLES = {"error": "bold red", "warning": "yellow"}
_COLUMNS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument(
        "paths", metavar="PATH", type=Path, nargs="+", help="a wheel, or a folder of them"
    )
    for flag, metavar, text in (
        ("--targets", "T", "GPUs that all must have code for, or @FILE (default: those built for)"),
        ("--require", "FEATURE", "a feature that the binaries must hold"),
        ("--allow-external", "SONAME", "a library, or a glob, that users' systems provide"),
        ("--budget", "[GLOB=]SIZE", "the most that each wheel, or the files matched, may take"),
        ("--waive", "CODE[:GLOB]", "report these errors, in these files, as warnings"),
    ):
        parser.add_argument(flag, metavar=metavar, action="append", help=text)
    parser.add_argument(
        "--strict",
        action="store_true",
        help="every file of a package must load, as `build` demands, even if no import loads it",
    )
    add_recipe_dir(parser, "your recipes, for their features and optional parts")


def run(args: argparse.Namespace, output: Output) -> int:
    result = api.check(**keywords(args), progress=output.progress)
    return output.result(result, lambda console: render(result, console))


def render(report: "CheckReport", console: "Console") -> None:
    render_coverage(report.coverage, console)
    # Errors come last, next to the verdict, where a terminal leaves them in sight.
    for finding in sorted(report.findings, key=lambda finding: finding.severity == "error"):
        console.print(f"{finding.severity} {finding.code}", style=_STYLES[finding.severity], end="")
        console.print(
            printable("".join(f": {name}" for name in (finding.wheel, finding.file) if name))
        )
        console.print(f"  {printable(finding.message)}\n  fix: {printable(finding.fix)}")
    errors = sum(finding.severity == "error" for finding in report.findings)
    counts = {
        "wheel": len(report.wheels),
        "error": errors,
        "warning": len(report.findings) - errors,
    }
    summary = ", ".join(counted(count, noun) for noun, count in counts.items())
    console.print(summary, style="green" if report.ok else "bold red")


def render_coverage(rows: Sequence["Coverage"], console: "Console") -> None:
    from rich.table import Table

    groups: dict[tuple[str, ...], list[Coverage]] = {}
    for row in rows:
        groups.setdefault(tuple(row.targets), []).append(row)
    for targets, group in groups.items():
        for start in range(0, len(targets), _COLUMNS):
            shown = targets[start : start + _COLUMNS]
            table = Table("GPU code in", *map(printable, shown), box=None, pad_edge=False)
            table.columns[0].overflow = "fold"
            for row in group:
                cells = (printable(_cell(target, row.targets[target])) for target in shown)
                table.add_row(printable(row.file), *cells)
            console.print(table, "")


def _cell(target: str, cover: "Cover") -> str:
    """`yes`, or the other target's code that serves, or what is wrong."""
    if cover.status != "full":
        return "NO" if cover.status == "none" else "PARTLY"
    own = re.match(r"gfx[\w-]+|sm_\d+", target)
    exact = own and any(re.fullmatch(rf"{own[0]}([af]|:.*)?", code) for code in cover.code)
    return "yes" if exact else max(cover.code)
