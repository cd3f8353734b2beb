"""prodwheels doctor"""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from prodwheels import api
from prodwheels.cli.flags import add_recipe_dir, keywords
from prodwheels.cli.output import Output
from prodwheels.cli.page import Line, Page

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.doctor import Diagnosis
    from prodwheels.doctor.model import ModuleReport

_MOST_LIBRARIES = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "modules", nargs="?", metavar="MODULE", help="default: each package that uses a GPU runtime"
    )
    add("--python", metavar="EXE", help="the environment's interpreter")
    add(
        "--targets",
        action="append",
        metavar="T",
        help="GPUs whose kernels to look for, or @FILE; default: this machine's",
    )
    add("--timeout", type=float, metavar="S", help="when an import counts as hung")
    add("--verbose", action="store_true", help="list every library that was loaded")
    add_recipe_dir(parser, "your recipes, for the libraries that they call optional")
    parser.epilog = """examples:
  prodwheels doctor --python .venv/bin/python torch
  prodwheels doctor --targets gfx942 --json > report.json"""


def run(args: argparse.Namespace, output: Output) -> int:
    result = api.doctor(**keywords(args), progress=output.progress)
    return output.result(result, lambda console: _render(result, console, args.verbose))


def _render(diagnosis: "Diagnosis", console: "Console", verbose: bool) -> None:
    drivers = "".join(f", {name} driver {version}" for name, version in diagnosis.drivers.items())
    lines = [
        Line(f"Python {diagnosis.python_version} at {diagnosis.python}, glibc {diagnosis.glibc}"),
        Line(f"GPUs: {' '.join(diagnosis.gpus) or 'none found'}{drivers}"),
    ]
    for report in diagnosis.modules:
        heading = f"{report.module}: {report.outcome}"
        lines += (Line(""), Line(heading, heading, "bold"), *_libraries(report, verbose))
        if report.output and report.outcome != "imported":
            lines += (Line(""), Line("It printed:"))
            lines += (Line(text.expandtabs(), is_rigid=True) for text in report.output.splitlines())
        lines += _problems(report)
    Page(lines).print(console)


def _libraries(report: "ModuleReport", verbose: bool) -> Iterator[Line]:
    """Each library, or of many, those that have another copy or that wheels take from outside."""
    shown = list(report.libraries)
    if not verbose and len(shown) > _MOST_LIBRARIES:
        of_wheels = tuple(f" {one.name}" for one in shown if one.distribution)
        borrowed = [one for one in shown if not one.distribution and one.why.endswith(of_wheels)]
        shown = [one for one in shown if one.other_copies or one in borrowed]
        shown = sorted(shown, key=lambda one: not one.other_copies)[:_MOST_LIBRARIES]
    for library in shown:
        yield Line(f"  {library.name}: {library.path} ({library.why})")
        yield from (Line(f"    not used: {copy}") for copy in library.other_copies)
    if hidden := len(report.libraries) - len(shown):
        yield Line(f"  {hidden} {'more ' if shown else ''}libraries, which --verbose lists")


def _problems(report: "ModuleReport") -> Iterator[Line]:
    """Each cause, and after the causes that share it, their fix."""
    from prodwheels.cli.findings import STYLES
    from prodwheels.wheelset.findings import Entry, group_findings

    entries = group_findings(report.problems)
    by_fix: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        by_fix.setdefault((entry.severity, entry.fix), []).append(entry)
    for (_, fix), sharing in by_fix.items():
        yield Line("")
        for entry in sharing:
            label = f"{entry.severity} {entry.code}"
            yield Line(f"{label}: {entry.text}", label, STYLES[entry.severity])
        is_command = not fix[:1].isupper()
        yield Line(f"  fix: {fix}", is_rigid=is_command)
    if not entries:
        yield Line("No problem found.")
