"""prodwheels checkout"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prodwheels import api
from prodwheels.build_flags import positive
from prodwheels.cli.flags import keywords
from prodwheels.cli.output import Output
from prodwheels.cli.therock import default_root

if TYPE_CHECKING:
    from rich.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, either = parser.add_argument, argparse.BooleanOptionalAction
    add("recipes", nargs="*", metavar="RECIPE", help="default: all that are listed, else torch")
    add("--projects", default="", metavar="LIST", help="the same, by TheRock's names")
    add("--recipe-dir", action="append", default=[], type=Path, metavar="DIR", help="your recipes")
    add("--checkout-root", "--root-checkout-dir", type=Path, metavar="DIR", help="holds them all")
    add("--checkout-dir", type=Path, metavar="DIR", help="the folder itself, for one recipe")
    add("--torch-dir", type=Path, metavar="DIR", help="the checkout whose pins to follow")
    add("--write-manifest", type=Path, metavar="FILE", help="record the commits, as TheRock does")

    group = parser.add_argument_group("which commits: a flag, else a file, else torch's pins")
    add, repeated = group.add_argument, dict[str, Any](action="append", default=[])
    add("--gitrepo-origin", metavar="[RECIPE=]URL", help="the repository", **repeated)
    add("--repo-hashtag", metavar="[RECIPE=]REF", help="a branch, tag or commit", **repeated)
    add("--require-related-commit", action=either, help="whether a missing pin is an error")
    add("--expected-pytorch-git-ref", metavar="REF", help="fail if the file has another branch")
    add = group.add_mutually_exclusive_group().add_argument
    add("--manifest", type=Path, metavar="FILE", help="TheRock's manifest")
    add("--manifest-url", metavar="URL", help="the same, downloaded")
    add("--lock", type=Path, metavar="FILE", help="a lock file of `plan` or `build`")

    add = parser.add_argument_group("how").add_argument
    add("--patch", metavar="[RECIPE=]PATH", help="a patch, or a folder of them", **repeated)
    add("--hipify", action=either, help="convert for ROCm now; a build converts its own copy")
    add("--submodules", action=either, default=True, help="fetch them, recursively")
    add("--depth", type=positive, metavar="N", help="fetch only the last N commits")
    add("--jobs", "-j", type=positive, metavar="N", help="submodules fetched at once")
    parser.epilog = """examples:
  prodwheels checkout torch triton torchvision --repo-hashtag torch=main --depth 1
  prodwheels checkout --manifest manifest.json --checkout-root sources
  prodwheels checkout torch --repo-hashtag v2.9.1 --patch patches/"""


def run(args: argparse.Namespace, output: Output) -> int:
    flags = {"checkout_root": default_root(), **keywords(args)}
    result = api.checkout(**flags, progress=output.progress)
    return output.result(result, lambda console: _render(result, console))


def _render(result: "api.CheckoutResult", console: "Console") -> None:
    for name, source in result.sources.items():
        pin = source.pin
        notes = [pin.branch, *(patch.name for patch in pin.patches)]
        if pin.hipify:
            notes.append("hipified")
        if source.pinned_by:
            notes.append(f"pinned by {source.pinned_by}")
        line = f"{name} {pin.commit[:12]} in {source.path}"
        console.print(", ".join([line, *filter(None, notes)]))
