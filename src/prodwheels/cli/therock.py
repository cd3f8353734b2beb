"""The flags of TheRock's build_prod_wheels.py, in terms of ours."""

import argparse
import os
import sys
from pathlib import Path

from prodwheels.errors import InputError

# TheRock's name for each project, in its order, and our recipe.
PROJECTS = {
    "triton": "triton",
    "pytorch": "torch",
    "pytorch-audio": "torchaudio",
    "pytorch-vision": "torchvision",
    "apex": "apex",
}
_RELEASE_TYPES = ("ci", "dev", "dev-bkc", "nightly", "nightly-bkc", "prerelease")


def default_root() -> Path:
    """TheRock keeps checkouts beside its script; an installed command has no such folder."""
    script = Path(sys.argv[0])
    return script.resolve().parent if script.name == "build_prod_wheels.py" else Path.cwd()


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 up")
    return int(text)


def add_therock_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("TheRock's flags (see docs/therock.md)").add_argument
    either = argparse.BooleanOptionalAction
    add("--root-checkout-dir", type=Path, metavar="DIR", help="the folder that `checkout` filled")
    for project, recipe in PROJECTS.items():
        add(f"--{project}-dir", type=Path, metavar="DIR", help=f"as --source {recipe}=DIR")
    for project in PROJECTS:
        if project != "pytorch":
            add(f"--build-{project}", action=either, help="default: if its checkout is there")
    add("--pytorch-rocm-arch", metavar="T", help="as --targets; default: $PYTORCH_ROCM_ARCH")
    add("--pytorch-build-number", type=positive, default=1, metavar="N", help="default: 1")
    add("--release-type", choices=_RELEASE_TYPES, help="dev types put the commit in versions")
    add("--enable-pytorch-flash-attention", action=either, help="as --feature flash-attention")


def selected_sources(args: argparse.Namespace, discover: bool) -> dict[str, Path]:
    """The recipes that TheRock's flags ask for, and their checkouts.

    With `discover`, as in TheRock, every checkout that lies in the root folder is asked for.
    """
    root = args.root_checkout_dir or default_root()
    if not root.is_dir():
        raise InputError(f"there is no folder {root}", "Check --root-checkout-dir.")
    sources = {}
    for project, recipe in PROJECTS.items():
        name = project.replace("-", "_")
        given, wanted = getattr(args, f"{name}_dir"), getattr(args, f"build_{name}", None)
        path = given or (root / name if (root / name).is_dir() else None)
        if wanted and not path:
            raise InputError(
                f"--build-{project} has no source: there is no {root / name}",
                f"Give --{project}-dir DIR, or run `prodwheels checkout {recipe}`.",
            )
        if path and wanted is not False and (wanted or given or discover):
            sources[recipe] = path
    if discover and not sources and _meant_for_the_stack(args):
        raise InputError(
            f"nothing to build: {root} has no checkout that is wanted",
            "Give --pytorch-dir DIR, or run `prodwheels checkout`.",
        )
    return sources


def _meant_for_the_stack(args: argparse.Namespace) -> bool:
    """Whether building the default recipe instead would be a surprise."""
    flags = ["root_checkout_dir", "pytorch_rocm_arch", "release_type"]
    flags += [f"{project.replace('-', '_')}_dir" for project in PROJECTS]
    return any(getattr(args, flag) for flag in flags)


def feature_choices(args: argparse.Namespace) -> list[str]:
    wanted = args.enable_pytorch_flash_attention
    return [] if wanted is None else [f"flash-attention={'on' if wanted else 'off'}"]


def commit_in_version(args: argparse.Namespace) -> bool:
    return args.release_type in ("dev", "dev-bkc")


def implied_targets(python: Path) -> tuple[str, str]:
    """A target list that nobody typed, or "", and where it came from."""
    from prodwheels import process
    from prodwheels.environment import isolated_environment

    if listed := os.environ.get("PYTORCH_ROCM_ARCH", "").strip():
        return listed, "PYTORCH_ROCM_ARCH"
    command = [str(python), "-I", "-m", "rocm_sdk", "targets"]
    answer = process.run(command, env=isolated_environment(), check=False)
    return "" if answer.returncode else answer.stdout.strip(), "the installed ROCm SDK"
