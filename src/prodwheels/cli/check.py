"""`prodwheels check`."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prodwheels.cli.output import Output
from prodwheels.cli.text import counted, printable
from prodwheels.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.check import CheckReport, Cover, Coverage

_EXAMPLES = """examples:
  prodwheels check wheelhouse
  prodwheels check wheelhouse --targets gfx90a,gfx942 --require kineto
  prodwheels check torch-*.whl providers --allow-external libmpi.so.40 --budget torch=900MB"""

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) *(?:([kmg])(i?))?b?", re.IGNORECASE)
_STYLES = {"error": "bold red", "warning": "yellow"}
_COLUMNS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument(
        "paths", metavar="PATH", type=Path, nargs="+", help="a wheel, or a folder of them"
    )
    for flag, metavar, text in (
        ("--targets", "T", "GPUs that everything must have code for (default: those built for)"),
        ("--require", "FEATURE", "a feature that the binaries must hold"),
        ("--allow-external", "SONAME", "a library, or a glob, that users' systems provide"),
        ("--budget", "[GLOB=]SIZE", "the most that each wheel, or the files matched, may take"),
        ("--waive", "CODE[:GLOB]", "report these errors, in these files, as warnings"),
    ):
        parser.add_argument(flag, metavar=metavar, action="append", default=[], help=text)


def run(args: argparse.Namespace, output: Output) -> int:
    from prodwheels.archive import find_wheels
    from prodwheels.check import check_wheels

    wheels, budgets = find_wheels(args.paths), dict(map(_budget, args.budget))
    report = check_wheels(wheels, budgets=budgets, **check_options(args))
    output.result(report.to_json(), lambda console: render(report, console))
    return 0 if report.ok else 1


def check_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that `publish` shares, as arguments of `check_wheels`."""
    from prodwheels.targets import parse_targets, split_words

    return {
        "targets": parse_targets(args.targets) if args.targets else (),
        "require": [name.lower() for name in split_words(*args.require)],
        "allow_external": split_words(*args.allow_external),
        "waive": split_words(*args.waive),
    }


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


def _budget(text: str) -> tuple[str, int]:
    glob, _, size = text.rpartition("=")
    match = _SIZE.fullmatch(size.strip())
    if not match:
        raise InputError(f"'{size}' is not a size", "Write it as in 900MB, 1.5GiB or torch=2GB.")
    power = "kmg".index(match[2].lower()) + 1 if match[2] else 0
    return glob.strip() or "*", int(float(match[1]) * (1024 if match[3] else 1000) ** power)
