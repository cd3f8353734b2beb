"""`prodwheels repair`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels import api
from prodwheels.cli.flags import keywords
from prodwheels.cli.output import Output

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.repair import RepairResult

_EXAMPLES = """examples:
  prodwheels repair dist/torch-*.whl --with sdk-wheels --output-dir wheelhouse
  prodwheels repair dist/torchvision-*.whl --with wheelhouse --output-dir wheelhouse
  prodwheels repair dist/mine-*.whl --with nvidia-wheels --dlopen nvrtc --output-dir wheelhouse"""

_NAME = "a short name such as amdhip64, or a SONAME glob"
_BARE = "; with libx.so, opening that very name finds libx.so.N"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("wheels", metavar="WHEEL", type=Path, help="the wheel to repair")
    parser.add_argument(
        "--with",
        dest="with_",
        metavar="PATH",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        help="a wheel that supplies libraries, or a folder of them",
    )
    parser.add_argument(
        "--output-dir", metavar="OUT", type=Path, required=True, help="where the wheel goes"
    )
    for flag, dest, metavar, text in (
        ("--dlopen", "dlopen", "NAME", f"also preload this provided library: {_NAME}{_BARE}"),
        ("--global", "global_", "NAME", "preload it with RTLD_GLOBAL, if it is provided"),
        ("--allow-external", "allow_external", "SONAME", "leave it to the user's system; a glob"),
        ("--graft-from", "graft_from", "DIR", "also look here for libraries to copy in"),
    ):
        parser.add_argument(
            flag,
            dest=dest,
            metavar=metavar,
            action="append",
            default=[],
            help=f"{text} (repeatable)",
        )
    parser.add_argument("--local-version", metavar="LABEL", help="set the version's part after +")


def run(args: argparse.Namespace, output: Output) -> int:
    result = api.repair(**keywords(args), progress=output.progress)
    return output.result(result, lambda console: _render(result, console))


def _render(result: "RepairResult", console: "Console") -> None:
    for title, items in (
        ("preloads", result.preloaded),
        ("requires", result.pins),
        ("grafted", tuple(result.grafted)),
        ("edited", result.edited),
        ("copies turned into forwarders", result.forwarders),
        ("hooked", result.hooked),
    ):
        if items:
            console.print(f"{title}:", style="bold")
            console.print("\n".join(f"  {item}" for item in items))
    console.print(str(result.wheel))
