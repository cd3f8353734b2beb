"""prodwheels sdk"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels.cli.output import Output

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.sdk import SdkResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prefix", required=True, type=Path, metavar="DIR", help="such as /opt/rocm or /usr")
    add("--sdk-version", required=True, metavar="V", help="ROCm's version, such as 6.4.3")
    add("--output-dir", required=True, type=Path, metavar="OUT", help="receives the wheels")
    add("--targets", action="append", metavar="T", help="ship only these GPUs' code; default: all")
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
    parser.epilog = """examples:
  prodwheels sdk --prefix /opt/rocm --sdk-version 7.1.0 --targets gfx942 --output-dir wheelhouse
  prodwheels sdk --prefix /usr --sdk-version 5.2 --only amdhip64 --no-devel --output-dir wheelhouse\
"""


def run(args: argparse.Namespace, output: Output) -> int:
    from prodwheels.sdk import build_sdk
    from prodwheels.targets import parse_targets

    result = build_sdk(
        args.prefix,
        args.sdk_version,
        args.output_dir,
        targets=parse_targets(args.targets) if args.targets is not None else (),
        devel=args.devel,
        roots=args.only,
        compress=args.compress,
        status=output.status,
    )
    output.result(result.to_json(), lambda console: _render(result, console))
    return 0


def _render(result: "SdkResult", console: "Console") -> None:
    from rich.filesize import decimal

    targets = " ".join(result.targets) or "no particular GPU"
    console.print(f"ROCm {result.version}: {len(result.libraries)} libraries, for {targets}")
    for wheel in result.wheels:
        console.print(f"  {wheel}  {decimal(wheel.stat().st_size)}")
