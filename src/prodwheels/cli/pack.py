"""`prodwheels pack`."""

import argparse
from pathlib import Path

from prodwheels import api
from prodwheels.cli.flags import keywords
from prodwheels.cli.output import Output

_EXAMPLES = """examples:
  prodwheels pack torch-2.6.0 --output-dir wheelhouse
  SOURCE_DATE_EPOCH=1700000000 prodwheels pack unpacked --output-dir wheelhouse --jobs 4"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("folders", metavar="DIR", type=Path, help="an unpacked wheel")
    parser.add_argument(
        "--output-dir", metavar="OUT", type=Path, required=True, help="where the wheel goes"
    )
    parser.add_argument(
        "--jobs", metavar="N", type=int, help="threads that compress (default: one a core)"
    )


def run(args: argparse.Namespace, output: Output) -> int:
    result = api.pack(**keywords(args), progress=output.progress)
    return output.result(result, lambda console: console.print(str(result.wheel)))
