"""prodwheels sdk"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels import api
from prodwheels.cli.flags import add_recipe_dir, keywords
from prodwheels.cli.output import Output
from prodwheels.sizes import format_size

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.sdk import SdkResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prefix", required=True, type=Path, metavar="DIR", help="such as /opt/rocm or /usr")
    add("--sdk-version", required=True, metavar="V", help="ROCm's version, such as 6.4.3")
    add("--output-dir", required=True, type=Path, metavar="OUT", help="receives the wheels")
    add(
        "--targets",
        action="append",
        metavar="T",
        help="GPUs to ship code for, or @FILE; default: all",
    )
    add(
        "--only",
        action="extend",
        nargs="+",
        metavar="NAME",
        help="ship only these libraries and what they use, by short name or SONAME",
    )
    add("--compress", action="store_true", help="store GPU code compressed; ROCm 6.2 or later")
    add(
        "--devel",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="make rocm-sdk-devel too, with headers and CMake files",
    )
    add_recipe_dir(parser, "your recipes, for the libraries that they call optional")
    parser.epilog = """examples:
  prodwheels sdk --prefix /opt/rocm --sdk-version 7.1.0 --targets gfx942 --output-dir wheelhouse
  prodwheels sdk --prefix /usr --sdk-version 5.2 --only amdhip64 --no-devel --output-dir wheelhouse\
"""


def run(args: argparse.Namespace, output: Output) -> int:
    result = api.sdk(**keywords(args), progress=output.progress)
    return output.result(result, lambda console: _render(result, console))


def _render(result: "SdkResult", console: "Console") -> None:
    targets = " ".join(result.targets) or "no particular GPU"
    console.print(f"ROCm {result.version}: {len(result.libraries)} libraries, for {targets}")
    for wheel in result.wheels:
        console.print(f"  {wheel}  {format_size(wheel.stat().st_size)}")
