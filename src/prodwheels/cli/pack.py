"""`prodwheels pack`."""

import argparse
from pathlib import Path

from prodwheels.cli.output import Output
from prodwheels.errors import InputError

_EXAMPLES = """examples:
  prodwheels pack torch-2.6.0 --output-dir wheelhouse
  SOURCE_DATE_EPOCH=1700000000 prodwheels pack unpacked --output-dir wheelhouse --jobs 4"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("folder", metavar="DIR", type=Path, help="an unpacked wheel")
    parser.add_argument(
        "--output-dir", metavar="OUT", type=Path, required=True, help="where the wheel goes"
    )
    parser.add_argument(
        "--jobs", metavar="N", type=int, help="threads that compress (default: one a core)"
    )


def run(args: argparse.Namespace, output: Output) -> int:
    from prodwheels.archive import pack

    if args.jobs is not None and args.jobs < 1:
        raise InputError(f"--jobs is {args.jobs}", "Give 1 or more.")
    wheel = pack(args.folder, args.output_dir, threads=args.jobs)
    data = {"wheel": str(wheel), "size": wheel.stat().st_size}
    output.result(data, lambda console: console.print(str(wheel)))
    return 0
