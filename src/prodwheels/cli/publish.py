"""prodwheels publish"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels.cli.check import check_options
from prodwheels.cli.output import Output
from prodwheels.cli.text import counted
from prodwheels.cli.therock import positive
from prodwheels.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.index import Index, State, WheelSet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="DIR", help="the set: wheels, or folders of them")
    add("--index", required=True, type=Path, metavar="DIR", help="users install from DIR/simple/")
    add("--name", help="the set's name (default: a hash of its content)")
    add("--stage", action="store_true", help="show it at DIR/staging/ only, until it is promoted")
    add("--keep", type=positive, metavar="N", help="drop all but the newest N sets of each status")
    add("--drop", action="append", default=[], metavar="NAME", help="remove that set for good")
    add("--allow-quick", action="store_true", help="accept wheels built with --profile quick")
    add = parser.add_argument_group("as for check").add_argument
    for flag, metavar, text in (
        ("--targets", "T", "GPUs that everything must have code for"),
        ("--require", "FEATURE", "a feature that the binaries must hold"),
        ("--allow-external", "SONAME", "a library that users' systems provide"),
        ("--waive", "CODE[:GLOB]", "errors that count as warnings"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=text)
    add = parser.add_argument_group("in place of a set").add_mutually_exclusive_group().add_argument
    add("--promote", metavar="NAME", help="release a set that is staged or was rolled back")
    add("--rollback", nargs="?", const="", metavar="NAME", help="withdraw it (default: the newest)")
    add("--list", action="store_true", help="show the index's sets")
    add("--mend", action="store_true", help="verify and restore the index, with wheels from DIR")
    parser.epilog = """examples:
  prodwheels publish wheelhouse --index /srv/wheels --keep 14
  prodwheels publish wheelhouse --index /srv/wheels --stage --name rc1
  prodwheels publish --index /srv/wheels --promote rc1
  prodwheels publish --index /srv/wheels --rollback
  prodwheels publish backup/files --index /srv/wheels --mend"""


def run(args: argparse.Namespace, output: Output) -> int:
    from prodwheels.index import Index

    index, changed = Index(args.index), None
    if args.paths and (args.promote is not None or args.rollback is not None or args.list):
        raise InputError("--promote, --rollback and --list take no wheels", "Leave them out.")
    other_work = args.paths or args.promote is not None or args.rollback is not None or args.list
    if args.drop and other_work and not args.mend:
        raise InputError("--drop goes alone, or with --mend", "Run it as a command of its own.")
    if args.keep and (args.mend or args.drop):
        raise InputError("--mend and --drop take no --keep", "Run it as a command of its own.")
    if args.rollback is not None:
        return _roll_back(index, args, output)
    if args.mend:
        _mend(index, args, output)
    elif args.paths:
        changed = _add(index, args, output)
    elif args.promote is not None:
        changed = index.promote(args.promote, args.keep)
    elif args.drop:
        index.drop(args.drop)
    elif args.list:
        if not index.is_whole():
            output.warning("the index lacks links, pages or files: run `publish` with --mend")
    elif args.keep:
        index.prune(args.keep)
    else:
        raise InputError(
            "there is nothing to publish",
            "Give wheels, or --promote, --rollback, --keep, --drop, --mend or --list.",
        )
    _report(index, changed, output)
    return 0


def _roll_back(index: "Index", args: argparse.Namespace, output: Output) -> int:
    withdrawn = None
    try:
        with index.rolling_back(args.rollback or None, args.keep) as withdrawn:
            _report(index, withdrawn, output)
    except KeyboardInterrupt:
        if not withdrawn:
            raise
        return output.interrupted(f"The set '{withdrawn.name}' is withdrawn: do not run it again.")
    return 0


def _mend(index: "Index", args: argparse.Namespace, output: Output) -> None:
    from prodwheels.archive import find_wheels

    output.status("verifying every file ...")
    for note in index.mend(find_wheels(args.paths) if args.paths else [], args.drop):
        output.status(note)


def _report(index: "Index", changed: "WheelSet | None", output: Output) -> None:
    state = index.state()
    data = {"set": changed and changed.name, "sets": [s.model_dump() for s in state.sets]}
    output.result(data, lambda console: _render(state, changed, index.path, console))


def _add(index: "Index", args: argparse.Namespace, output: Output) -> "WheelSet":
    from prodwheels.archive import find_wheels
    from prodwheels.check import check_wheels
    from prodwheels.nightly import refuse_rehearsals, refuse_unless_checked

    wheels = find_wheels(args.paths)
    if not args.allow_quick:
        refuse_rehearsals(wheels, "give --allow-quick")
    output.status(f"checking {counted(len(wheels), 'wheel')} ...")
    refuse_unless_checked(check_wheels(wheels, **check_options(args)))
    return index.add(wheels, name=args.name, staged=args.stage, keep=args.keep)


def _render(state: "State", changed: "WheelSet | None", index: Path, console: "Console") -> None:
    for shown in [changed] if changed else state.sets:
        count = counted(len(shown.wheels), "wheel")
        console.print(f"{shown.name}: {shown.status}, {count}, added {shown.added}")
    if changed and changed.status != "withdrawn":
        channel = index / ("staging" if changed.status == "staged" else "simple")
        console.print(
            f"Install with: pip install --extra-index-url {channel.absolute().as_uri()} NAME"
        )
