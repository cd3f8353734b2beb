"""prodwheels doctor"""

import argparse
from typing import TYPE_CHECKING

from prodwheels import api
from prodwheels.cli.flags import add_recipe_dir, keywords
from prodwheels.cli.output import Output

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.doctor import Diagnosis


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
    add_recipe_dir(parser, "your recipes, for the libraries that they call optional")
    parser.epilog = """examples:
  prodwheels doctor --python .venv/bin/python torch
  prodwheels doctor --targets gfx942 --json > report.json"""


def run(args: argparse.Namespace, output: Output) -> int:
    result = api.doctor(**keywords(args), progress=output.progress)
    return output.result(result, lambda console: _render(result, console))


def _render(diagnosis: "Diagnosis", console: "Console") -> None:
    console.print(
        f"Python {diagnosis.python_version} at {diagnosis.python}, glibc {diagnosis.glibc}"
    )
    console.print(f"GPUs: {' '.join(diagnosis.gpus) or 'none found'}")
    for report in diagnosis.modules:
        console.print(f"\n{report.module}: {report.outcome}", style="bold")
        for library in report.libraries:
            console.print(f"  {library.name}: {library.path} ({library.why})")
            for copy in library.other_copies:
                console.print(f"    not used: {copy}", style="dim")
        if report.output and report.outcome != "imported":
            console.print(f"\nIt printed:\n{report.output}")
        for problem in report.problems:
            style = "red" if problem.severity == "error" else "yellow"
            console.print(f"\n{problem.severity}: {problem.message}", style=style)
            console.print(f"  fix: {problem.fix}")
        if not report.problems:
            console.print("No problem found.")
