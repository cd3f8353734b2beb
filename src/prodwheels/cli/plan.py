"""prodwheels plan"""

import argparse
import json
import shlex
from typing import TYPE_CHECKING, Any

from prodwheels import api
from prodwheels.build_flags import add_plan_flags
from prodwheels.cli.flags import keywords
from prodwheels.cli.output import Output
from prodwheels.cli.therock import default_root
from prodwheels.gpus.target import NO_GPU

if TYPE_CHECKING:
    from rich.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recipes",
        nargs="*",
        metavar="RECIPE",
        help="a recipe's name or path, or a project's folder or sdist (default: canary)",
    )
    add_plan_flags(parser)
    parser.add_argument(
        "--matrix", action="store_true", help="print one line of JSON for GitHub's strategy.matrix"
    )
    parser.epilog = """examples:
  prodwheels plan torch --targets gfx90a,gfx1100 --source-version 2.6.0
  prodwheels plan torch --targets Hopper --source ~/pytorch --feature kineto=on --json
  prodwheels plan torch --targets gfx942,sm_90,cpu --source-version 2.14.0 --matrix"""


def run(args: argparse.Namespace, output: Output) -> int:
    result = api.plan(**keywords(args), default_root=default_root(), progress=output.progress)
    if args.matrix:
        return output.result(result, lambda console: console.print(json.dumps(result.matrix)))
    return output.result(result, lambda console: _render(result.to_json(), console))


def _render(plan: dict[str, Any], console: "Console") -> None:
    for variant in plan["variants"]:
        title = f"{variant['backend']}: {' '.join(variant['targets'])}"
        console.print(f"{title}, for Python {variant['python']}", style="bold")
        if toolchain := variant["toolchain"]:
            console.print("toolchain {version} in {prefix} ({origin})".format_map(toolchain))
        elif variant["backend"] != NO_GPU:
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
        "unset": step["unset_env"],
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
