"""prodwheels doctor"""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prodwheels.cli.output import Output

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.doctor import Diagnosis


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("module", nargs="?", metavar="MODULE", help="default: each package that uses a GPU runtime")
    add("--python", default=sys.executable, metavar="EXE", help="the environment's interpreter")
    add(
        "--targets",
        action="append",
        metavar="T",
        help="look for these GPUs' kernels; default: this machine's",
    )
    add("--timeout", type=float, default=120, metavar="S", help="when an import counts as hung")
    parser.epilog = """examples:
  prodwheels doctor --python .venv/bin/python torch
  prodwheels doctor --targets gfx942 --json > report.json"""


def run(args: argparse.Namespace, output: Output) -> int:
    from prodwheels.doctor import examine
    from prodwheels.process.redact import map_strings, redacted
    from prodwheels.targets import parse_targets

    targets = parse_targets(args.targets) if any(args.targets or ()) else ()
    diagnosis = examine(Path(args.python), args.module, targets=targets, timeout=args.timeout)
    data: dict[str, Any] = map_strings(redacted(diagnosis.to_json(), os.environ), _without_homes)
    output.result(data, lambda console: _render(diagnosis, console))
    return 0 if diagnosis.ok else 1


def _without_homes(text: str) -> str:
    """The JSON goes into bug tickets, and a home folder names a person."""
    own = {str(Path.home()), os.path.realpath(Path.home())} - {"/"}
    homes = "|".join((*map(re.escape, own), r"/home/[^/\s:'\"]+"))
    return re.sub(rf"(?<![\w./-])(?:{homes})(?![\w.-])", "~", text)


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
