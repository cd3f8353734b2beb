"""prodwheels build"""

import argparse
import os
import shlex
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels.cli.install_rocm import add_install_arguments, install_rocm
from prodwheels.cli.output import Output
from prodwheels.cli.progress import Progress, duration
from prodwheels.cli.request import add_request_arguments, make_request
from prodwheels.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.pipeline import BuildResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_request_arguments(parser)
    add = parser.add_argument_group("output").add_argument
    add("--output-dir", required=True, type=Path, metavar="OUT", help="receives the proven set")
    add(
        "--with",
        dest="providers",
        action="extend",
        nargs="+",
        default=[],
        type=Path,
        metavar="PATH",
        help="wheels to build against and ship, such as AMD's SDK or a torch built earlier",
    )
    add("--sdk-devel", action="store_true", help="also make the rocm-sdk-devel wheel")
    add(
        "--allow-external",
        action="append",
        default=[],
        metavar="SONAME",
        help="a library that the user's machine is trusted to provide",
    )
    add(
        "--waive",
        action="append",
        default=[],
        metavar="CODE[:GLOB]",
        help="errors of `check` that count as warnings",
    )
    add("--preflight-only", action="store_true", help="stop before the first long compile")
    add(
        "--clean",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="start again from nothing, instead of resuming",
    )
    add(
        "--install-rocm",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="run install-rocm first",
    )
    add_install_arguments(parser)
    parser.epilog = """examples:
  prodwheels build --targets gfx90a,sm_90 --output-dir wheelhouse
  prodwheels build torch --source ~/pytorch --targets gfx942 --output-dir wheelhouse
  prodwheels build --lock torch.lock --output-dir wheelhouse"""


def run(args: argparse.Namespace, output: Output) -> int:
    from prodwheels.archive import find_wheels
    from prodwheels.pipeline import BuildOptions, run_plan
    from prodwheels.plan import make_plan
    from prodwheels.plan.lock import make_lock, with_installed_requires, write_lock
    from prodwheels.targets import split_words

    if args.install_rocm:
        install_rocm(args, output, afresh=args.clean)
    plan = make_plan(make_request(args, need_toolchains=True))
    for warning in plan.warnings:
        output.warning(warning)
    _make_writable(args.output_dir, "--output-dir")
    if args.write_lock:
        if args.write_lock.is_dir():
            raise InputError(f"{args.write_lock} is a folder", "Give --write-lock a file's name.")
        _make_writable(args.write_lock.parent, "--write-lock")
    # Made first, so that a source that cannot be locked is refused before the build.
    lock = make_lock(plan.request, args.recipe_dir) if args.write_lock else None
    pip_flags = {
        "--extra-index-url": args.index_url,
        "--find-links": args.find_links,
        "--cache-dir": args.pip_cache_dir,
    }
    options = BuildOptions(
        output_dir=args.output_dir.resolve(),
        providers=tuple(p.resolve() for p in find_wheels(args.providers)) if args.providers else (),
        pip_arguments=(
            *(f"{flag}={value}" for flag, value in pip_flags.items() if value),
            *(["--no-index"] if args.offline else []),
        ),
        sdk_devel=args.sdk_devel,
        allow_external=tuple(split_words(*args.allow_external)),
        waive=tuple(split_words(*args.waive)),
        clean=args.clean,
        preflight_only=args.preflight_only,
    )
    with closing(Progress(output.console(stderr=True))) as progress:
        result = run_plan(plan, options, progress)
    if lock:
        write_lock(args.write_lock, with_installed_requires(lock, plan))
    output.result(result.to_json(), lambda console: _render(result, args.output_dir, console))
    return 0


def _make_writable(folder: Path, flag: str) -> None:
    """It is first written to when the build ends."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write to {folder}", f"Give {flag} a path that you may write to.")


def _render(result: "BuildResult", output_dir: Path, console: "Console") -> None:
    from rich.filesize import decimal

    for finding in result.warnings:
        console.print(f"{finding.severity}: {finding.line}", style="yellow")
    if compiles := result.cache_counts.total():
        hits = result.cache_counts["hits"]
        console.print(f"Compiler cache: {hits} of {compiles} compiles hit ({hits / compiles:.0%})")
    took = duration(sum(stage.seconds for stage in result.stages))
    if not result.wheels:
        console.print(f"Preflight found no problem, in {took}.", style="bold")
        return
    console.print(f"Built and checked in {took}:", style="bold")
    for wheel in result.wheels:
        console.print(f"  {wheel.name}  {decimal(wheel.stat().st_size)}")
    console.print(
        f"Install with: pip install --find-links {shlex.quote(str(output_dir))} NAME==VERSION"
    )
