"""The `rocm-sdk` command."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress

from . import _registry


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a number above 0")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rocm-sdk", description="The installed ROCm SDK wheels.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands.add_parser("version", help="print the SDK's version")
    commands.add_parser("targets", help="print the GPU targets, as in gfx90a;gfx942")
    path = commands.add_parser("path", help="print a folder of the devel root")
    which = path.add_mutually_exclusive_group(required=True)
    for flag, folder in (("--root", "."), ("--bin", "bin"), ("--cmake", "lib/cmake")):
        which.add_argument(flag, dest="folder", action="store_const", const=folder)
    init = commands.add_parser("init", help="assemble the devel root now")
    init.add_argument("--quiet", action="store_true", help="print nothing")
    test = commands.add_parser("test", help="load every library and run the tools; needs no GPU")
    doctor = commands.add_parser("doctor", help="say what is wrong, and how to fix it")
    doctor.add_argument("--json", action="store_true", help="print one JSON object")
    for command in (test, doctor):
        command.add_argument(
            "--timeout", type=_seconds, default=60, help="seconds for each child (default 60)"
        )
    return parser


def _run(args: argparse.Namespace) -> int:
    if args.command == "version":
        print(_registry.VERSION)
    elif args.command == "targets":
        print(";".join(_registry.TARGETS))
    elif args.command == "test":
        from ._selftest import self_test

        return self_test(args.timeout)
    elif args.command == "doctor":
        from ._doctor import doctor

        return doctor(args.json, args.timeout)
    else:
        from ._devel import get_devel_root

        root = get_devel_root()
        if args.command == "path":
            print(root / args.folder)
        elif not args.quiet:
            print(f"Devel contents expanded to '{root}'")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(_parser().parse_args(argv))
    except (ImportError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
