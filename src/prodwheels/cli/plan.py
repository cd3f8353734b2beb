"""prodwheels plan"""

import argparse
import json
import os
import shlex
from typing import TYPE_CHECKING, Any

from prodwheels.cli.output import Output
from prodwheels.cli.request import add_request_arguments, make_request

if TYPE_CHECKING:
    from rich.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_request_arguments(parser)
    parser.add_argument(
        "--matrix", action="store_true", help="print one line of JSON for GitHub's strategy.matrix"
    )
    parser.epilog = """examples:
  prodwheels plan torch --targets gfx90a,gfx1100 --source-version 2.6.0
  prodwheels plan torch --targets Hopper --source ~/pytorch --feature kineto=on --json
  prodwheels plan torch --targets gfx942,sm_90,cpu --source-version 2.14.0 --matrix"""


def run(args: argparse.Namespace, output: Output) -> int:
    from prodwheels.plan import ci_matrix, make_plan
    from prodwheels.plan.lock import make_lock, write_lock
    from prodwheels.process.redact import redacted

    plan = make_plan(make_request(args, need_toolchains=False))
    for warning in plan.warnings:
        output.warning(warning)
    if args.write_lock:
        write_lock(args.write_lock, make_lock(plan.request, args.recipe_dir))
    if args.matrix:
        matrix = ci_matrix(plan)
        output.result({"matrix": matrix}, lambda console: console.print(json.dumps(matrix)))
        return 0
    data = redacted(plan.to_json(), os.environ)
    output.result(data, lambda console: _render(data, console))
    return 0


def _render(plan: dict[str, Any], console: "Console") -> None:
    for variant in plan["variants"]:
        console.print(f"{variant['backend']}: {' '.join(variant['targets'])}", style="bold")
        if toolchain := variant["toolchain"]:
            console.print("toolchain {version} in {prefix} ({origin})".format_map(toolchain))
        elif variant["backend"] != "cpu":
            console.print(
                "no toolchain found: <prefix> stands for it, and versions lack its number"
            )
        for step in variant["steps"]:
            console.print(f"\n{step['recipe']} {step['version']}", style="bold")
            _render_features(step, console)
            _render_commands(step, console)
        console.print()


def _render_features(step: dict[str, Any], console: "Console") -> None:
    from rich.box import SIMPLE_HEAD
    from rich.table import Table

    table = Table("feature", *step["targets"], "reason", box=SIMPLE_HEAD)
    for name, feature in step["features"].items():
        cells = ("on" if target in feature["targets"] else "-" for target in step["targets"])
        table.add_row(name, *cells, feature["reason"])
    if step["features"]:
        console.print(table, soft_wrap=False)


def _render_commands(step: dict[str, Any], console: "Console") -> None:
    sections = {
        "with a usual SDK": step["absences"],
        "downloads, beside pip's": [_described(download) for download in step["downloads"]],
        "environment": [f"{name}={shlex.quote(value)}" for name, value in step["env"].items()],
        "CMake cache values": [f"{name}={json.dumps(v)}" for name, v in step["cmake"].items()],
        "added to the project's build requirements": step["requires"],
        "patches": step["patches"],
        f"commands, on a copy of the source in {step['directory']}": [
            shlex.join(command) for command in step["commands"]
        ],
    }
    for title, lines in sections.items():
        if lines:
            console.print(f"  {title}:", style="dim")
            console.print("\n".join(f"    {line}" for line in lines))


def _described(download: dict[str, Any]) -> str:
    if download["supplied_by"]:
        return "{name}: supplied by {supplied_by}".format_map(download)
    source = f", from {download['url']}" if download["url"] else ""
    return f"{download['name']}{source}. To supply it, {download['how_to_supply']}."
