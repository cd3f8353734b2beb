"""prodwheels nightly"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels.cli.output import Output
from prodwheels.cli.text import printable
from prodwheels.errors import InputError, ProdwheelsError

if TYPE_CHECKING:
    from rich.console import Console

    from prodwheels.nightly import Night, Tonight

_STYLES = {"passed": "green", "failed": "bold red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, type=Path, metavar="FILE", help="see docs/nightly.md")
    add("--night", metavar="N", help="goes into the versions (default: the UTC date, as 20260131)")
    add("--output-dir", type=Path, metavar="OUT", help="default: the night's folder in the history")
    add = parser.add_argument_group("one step at a time, on several machines").add_argument
    add("--step", choices=tuple(_STEPS), help="default: build, then gate")
    add("--backend", choices=("rocm", "cuda", "cpu"), help="with --step build: only this variant")
    add = parser.add_argument_group("setting a failure aside, with --step gate").add_argument
    add("--dismiss", action="append", default=[], metavar="RUN", help="a smoke run not to count")
    add("--reason", default="", metavar="TEXT", help="why; the reports show it")
    parser.epilog = """examples:
  prodwheels nightly --config nightly.toml
  prodwheels nightly --config nightly.toml --step build --backend rocm --output-dir tonight
  prodwheels nightly --config nightly.toml --step build --backend cuda --output-dir tonight
  prodwheels nightly --config nightly.toml --step gate --output-dir tonight"""


def run(args: argparse.Namespace, output: Output) -> int:
    from prodwheels.nightly import Tonight, dismiss, run_night, unpublished_name

    if args.backend and args.step != "build":
        raise InputError("--backend goes with --step build", "The gate always takes a whole set.")
    if args.dismiss and args.step != "gate":
        raise InputError("--dismiss goes with --step gate", "Add that, and the same --night.")
    if args.reason and not args.dismiss:
        raise InputError("--reason goes with --dismiss", "Name the run that it is for.")
    tonight = Tonight.open(args.config, args.night, args.output_dir, output.status)
    if args.dismiss:
        dismiss(tonight, args.dismiss, args.reason)
    if args.step:
        return _STEPS[args.step](tonight, args, output)
    if not args.night:
        tonight = replace(tonight, name=unpublished_name(tonight.history, tonight.name))
    return _report(run_night(tonight), tonight, output)


def _plan(tonight: "Tonight", args: argparse.Namespace, output: Output) -> int:
    from prodwheels.nightly import ci_plan

    plan = ci_plan(tonight)
    # The form that GitHub Actions takes as a step's outputs.
    lines = [f"{key}={v if isinstance(v, str) else json.dumps(v)}" for key, v in plan.items()]
    output.result(plan, lambda console: console.print("\n".join(lines)))
    return 0


def _build(tonight: "Tonight", args: argparse.Namespace, output: Output) -> int:
    from prodwheels.nightly import build

    records = build(tonight, args.backend)
    if errors := [record.error for record in records if record.error]:
        raise ProdwheelsError("\n".join(errors))
    wheels = [str(tonight.wheels_dir / name) for record in records for name in record.wheels]
    output.result({"wheels": wheels}, lambda console: console.print("\n".join(wheels)))
    return 0


def _smoke(tonight: "Tonight", args: argparse.Namespace, output: Output) -> int:
    from prodwheels.cli.smoke import report
    from prodwheels.nightly import smoke
    from prodwheels.smoke import judge

    # No GPU pass is required here: only the gate has the results of every machine.
    return report(judge(smoke(tonight), skips=tonight.skips()), output)


def _gate(tonight: "Tonight", args: argparse.Namespace, output: Output) -> int:
    from prodwheels.nightly import gate

    return _report(gate(tonight), tonight, output)


def _report(night: "Night", tonight: "Tonight", output: Output) -> int:
    page = tonight.folder / "report.html"
    data = {**night.model_dump(exclude={"format_version"}), "report": str(page)}
    output.result(data, lambda console: _render(night, page, console))
    return 0 if night.passed else 1


_STEPS = {"plan": _plan, "build": _build, "smoke": _smoke, "gate": _gate}


def _render(night: "Night", page: Path, console: "Console") -> None:
    for stage in night.stages:
        line = f"{stage.name}: {stage.status}" + f" ({stage.note})" * bool(stage.note)
        console.print(line, style=_STYLES.get(stage.status, "yellow"))
        for problem in stage.problems:
            for line in problem.splitlines():
                console.print(f"  {printable(line)}")
    for row in night.targets:
        line = printable(f"{row.target}: {row.smoke} ({row.smoke_note})")
        console.print(line, style=_STYLES.get(row.smoke, "yellow"))
    for entry in night.dismissed:
        line = f"dismissed: the run {entry.run} ({entry.origin}), because: {entry.reason}"
        console.print(printable(line), style="yellow")
    for warning in night.warnings:
        console.print(f"warning: {printable(warning)}", style="yellow")
    console.print(f"Nightly {night.name}. {night.headline}.", style="bold")
    console.print(f"Report: {page}")
