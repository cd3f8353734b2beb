"""`prodwheels repair`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels.cli.output import Output
from prodwheels.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.repair import RepairResult

_EXAMPLES = """examples:
  prodwheels repair dist/torch-*.whl --with sdk-wheels --output-dir wheelhouse
  prodwheels repair dist/torchvision-*.whl --with wheelhouse --output-dir wheelhouse
  prodwheels repair dist/mine-*.whl --with nvidia-wheels --dlopen nvrtc --output-dir wheelhouse"""

_NAME = "a short name such as amdhip64, or a SONAME glob"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("wheel", metavar="WHEEL", type=Path, help="the wheel to repair")
    parser.add_argument(
        "--with",
        dest="providers",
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
        ("--dlopen", "dlopen", "NAME", f"also preload this provided library: {_NAME}"),
        ("--global", "global_libraries", "NAME", "preload it with RTLD_GLOBAL, if it is provided"),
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
    from prodwheels.repair import RepairOptions, repair_wheel
    from prodwheels.targets import split_words

    graft_from = tuple(map(Path, args.graft_from))
    for folder in graft_from:
        if not folder.is_dir():
            raise InputError(f"--graft-from {folder} is not a folder", "Check the path.")
    options = RepairOptions(
        dlopen=tuple(split_words(*args.dlopen)),
        global_libraries=tuple(split_words(*args.global_libraries)),
        allow_external=tuple(split_words(*args.allow_external)),
        graft_from=graft_from,
        local_version=args.local_version and args.local_version.removeprefix("+"),
    )
    result = repair_wheel(args.wheel, args.providers, args.output_dir, options, output.status)
    output.result(result.to_json(), lambda console: _render(result, console))
    return 0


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
