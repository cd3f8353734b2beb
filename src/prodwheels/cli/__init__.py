"""The command line. Each command is a module with `add_arguments` and `run`.

A command's module imports its stage inside `run`, so that `--help` answers at once.
"""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from prodwheels import __version__
from prodwheels.cli.output import Output, set_up_streams
from prodwheels.errors import InputError, suggest
from prodwheels.failures import explained

_ALLOCATIONS_A_COLLECTION = 1_000_000
_SWITCH_SECONDS = 0.0005

COMMANDS = {
    "plan": "show what would be built, and why",
    "build": "build a set of wheels: SDK, compile, repair, check",
    "checkout": "fetch sources at pinned commits",
    "install-rocm": "install AMD's ROCm SDK wheels",
    "sdk": "turn a ROCm prefix into wheels",
    "repair": "fix a wheel's RPATHs, dependencies and platform tag, and preload its GPU runtime",
    "thin": "cut wheels down to the GPU code that some targets run",
    "pack": "pack an unpacked wheel",
    "inspect": "show what a wheel or a library holds",
    "check": "prove a set of wheels, with no GPU",
    "diff": "compare two sets of wheels",
    "smoke": "install a set into fresh environments, and test it",
    "publish": "add a complete set to a static index",
    "nightly": "build, check, compare, smoke-test, and only then publish",
    "doctor": "explain an installed environment",
}

_EXAMPLES = """examples:
  prodwheels build --targets gfx90a,sm_90 --output-dir wheelhouse
  prodwheels plan torch --targets gfx942 --source-version 2.6.0
  prodwheels check wheelhouse --targets gfx90a"""


class _Parser(argparse.ArgumentParser):
    def _print_message(self, message: str, file: object = None) -> None:
        """Print argparse's message without secrets.

        Its errors repeat the arguments, which may hold a password.
        """
        output = Output(json=False)
        (output.status if file is sys.stderr else output.help)(message.removesuffix("\n"))


def build_parser(commands: Sequence[str] = tuple(COMMANDS)) -> argparse.ArgumentParser:
    """The parser, with the arguments of `commands` only."""
    parser = _Parser(
        prog="prodwheels",
        description="Build PyTorch and GPU runtime wheels, and prove them without a GPU.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"prodwheels {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # An abbreviation in a script would break when a flag is added.
        )
        if name in commands:
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(subparser)
            subparser.add_argument("--json", action="store_true", help="print one JSON object")
            subparser.add_argument("--debug", action="store_true", help="show tracebacks")
            subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None and sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        # Python could name no file with an accent. It does the same unless PYTHONUTF8 is 0.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if argv is None:
        # Scans keep nearly all that they allocate, so frequent collections only cost time.
        gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
        atexit.register(gc.freeze)  # So does the last one, as the process ends.
        # A thread that inflates needs the GIL several times a millisecond, and would wait for five.
        sys.setswitchinterval(_SWITCH_SECONDS)
    words = list(sys.argv[1:] if argv is None else argv)
    set_up_streams()
    output = Output(json="--json" in words)
    try:
        return _run(words, output)
    except KeyboardInterrupt:
        return output.interrupted()
    except BrokenPipeError:
        return output.reader_left()
    except Exception as error:
        if "--debug" in words:
            sys.excepthook = lambda *failure: _show_traceback(failure[1], output)
            raise
        return output.error(explained(error))


def _run(words: list[str], output: Output) -> int:
    if words and not words[0].startswith("-") and words[0] not in COMMANDS:
        raise InputError(f"unknown command '{words[0]}'", suggest(words[0], COMMANDS))
    args = build_parser(words[:1]).parse_args(words)
    output.prepare()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return int(args.run(args, output))


def _show_traceback(error: BaseException, output: Output) -> None:
    import traceback

    output.status("".join(traceback.format_exception(error)).rstrip())
