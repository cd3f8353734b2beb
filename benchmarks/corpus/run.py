"""Measures how often `check` is right about released wheels. See docs/check-accuracy.md.

    python benchmarks/corpus/run.py CACHE [--only SET...] [--no-removals] [--no-imports]

CACHE keeps the downloads, their scans and the truth. It also gets a folder of links for each set,
under `sets`, and one for each removal that was judged wrongly, under `removals`: give those to
`prodwheels check`. The exit status is 1 if a set is judged wrongly, or if recall misses its goal.
"""

import argparse
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from download import download
from scores import RemovalScore, SetScore, describe, meets_goals, summary
from sets import UV_PLATFORMS, WheelSet, read_sets
from truth import Removal, truth_of
from verdicts import errors_of, lay_out

from prodwheels.wheelset.findings import Finding


def main() -> int:
    sets = read_sets()
    options = _parser(sets).parse_args()
    cache = options.cache.resolve()
    downloads = (options.wheels or cache / "wheels").resolve()
    pythons = {platform: _from_any_folder(command) for platform, command in options.python}
    os.environ["PRODWHEELS_SCAN_CACHE"] = str(cache / "scans")
    scores = []
    for wheel_set, draw_from in _with_new_wheels(sets):
        if wheel_set.name not in (options.only or sets):
            continue
        wheels = download(wheel_set.pins, downloads)
        python = pythons.get(wheel_set.platform, ())
        truth = truth_of(wheel_set, wheels, draw_from, cache, python, not options.no_imports)
        errors = errors_of(lay_out(cache / "sets" / wheel_set.name, wheels))
        removals = truth.removals if truth and not options.no_removals else ()
        folder = cache / "removals" / wheel_set.name
        judged = [_judge(removal, wheels, errors, folder) for removal in removals]
        scores.append(SetScore(wheel_set, truth, errors, judged))
        print(*describe(scores[-1]), sep="\n", flush=True)
    print("", *summary(scores), sep="\n")
    if options.json:
        options.json.write_text(json.dumps([asdict(score) for score in scores], indent=1))
    return 0 if meets_goals(scores) else 1


def _parser(sets: Mapping[str, WheelSet]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cache", type=Path, metavar="CACHE")
    parser.add_argument(
        "--wheels", type=Path, metavar="DIR", help="keep the downloads here instead"
    )
    parser.add_argument("--only", nargs="+", choices=list(sets), metavar="SET")
    parser.add_argument("--no-removals", action="store_true", help="judge only the whole sets")
    parser.add_argument(
        "--no-imports",
        action="store_true",
        help="run no wheel's code: where CACHE has no truth, go by the set's label",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every verdict here")
    parser.add_argument(
        "--python",
        nargs=2,
        action="append",
        default=[],
        metavar=("PLATFORM", "COMMAND"),
        help=f"a Python 3.11 for another platform's sets: {', '.join(list(UV_PLATFORMS)[1:3])}",
    )
    return parser


def _from_any_folder(command: str) -> list[str]:
    """The imports run in another folder."""
    program, *arguments = shlex.split(command) or [""]
    if not (found := shutil.which(program)):
        sys.exit(f"--python: there is no program {program!r}. foreign-pythons.sh makes them.")
    return [os.path.abspath(found), *arguments]


def _with_new_wheels(sets: Mapping[str, WheelSet]) -> Iterator[tuple[WheelSet, set[str]]]:
    """Each set, with the wheels to draw removals from: those that no earlier set gave."""
    seen: set[str] = set()
    for wheel_set in sets.values():
        loads = set(wheel_set.faults) <= {"damaged-archive"}  # Installers forgive a stale RECORD.
        new = set(wheel_set.pins) - seen if loads else set()
        seen |= new
        yield wheel_set, new


def _judge(
    removal: Removal, wheels: Sequence[Path], before: Sequence[Finding], parent: Path
) -> RemovalScore:
    folder = parent / Path(removal.member or removal.wheel).name.removesuffix(".whl")
    after = errors_of(lay_out(folder, wheels, removal.wheel, removal.member))
    # An error that the whole set has too, or a complaint about our rewriting, earns nothing.
    known = {(error.code, error.wheel, error.file, error.message) for error in before}
    new = [
        error
        for error in after
        if (error.code, error.wheel, error.file, error.message) not in known
        and error.code != "damaged-archive"
    ]
    score = RemovalScore(removal, new)
    if not (score.missed or score.false_error):
        shutil.rmtree(folder)
    return score


if __name__ == "__main__":
    sys.exit(main())
