"""prodwheels install-rocm"""

import argparse
from pathlib import Path

from prodwheels import api
from prodwheels.build_flags import add_install_flags
from prodwheels.cli.flags import keywords
from prodwheels.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_install_flags(parser)
    add = parser.add_argument
    add("--python", metavar="EXE", help="the environment to install into")
    add("--work-dir", type=Path, metavar="DIR", help="for the log; default: ~/.cache/prodwheels")
    parser.epilog = """examples:
  prodwheels install-rocm --index-url "$AMD_INDEX" --rocm-extras device-gfx942
  prodwheels install-rocm --find-links sdk-wheels --rocm-sdk-version ==7.10.0 --no-pre"""


def run(args: argparse.Namespace, output: Output) -> int:
    result = api.install_rocm(**keywords(args), progress=output.progress)
    return output.result(result, lambda console: console.print(f"ROCm SDK {result.version}"))
