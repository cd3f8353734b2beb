"""What the flags of TheRock's build_prod_wheels.py mean, in terms of ours."""

import os
from pathlib import Path

from prodwheels import process
from prodwheels.build_flags import THEROCK_PROJECTS
from prodwheels.builder.options import PlanOptions
from prodwheels.environment import isolated_environment
from prodwheels.errors import InputError


def selected_sources(options: PlanOptions, discover: bool) -> dict[str, Path]:
    """Return the recipes that TheRock's flags ask for, and their checkouts.

    With `discover`, as in TheRock, every checkout that lies in the root folder is asked for.
    """
    root = options.checkout_root
    if not root.is_dir():
        raise InputError(f"there is no folder {root}", "Check --root-checkout-dir.")
    sources = {}
    for project, recipe in THEROCK_PROJECTS.items():
        given, wanted = _flags_of(options, project)
        folder = root / project.replace("-", "_")
        path = given or (folder if folder.is_dir() else None)
        if wanted and not path:
            raise InputError(
                f"--build-{project} has no source: there is no {folder}",
                f"Give --{project}-dir DIR, or run `prodwheels checkout {recipe}`.",
            )
        if path and wanted is not False and (wanted or given or discover):
            sources[recipe] = path
    if discover and not sources and _meant_for_the_stack(options):
        raise InputError(
            f"nothing to build: {root} has no checkout that is wanted",
            "Give --pytorch-dir DIR, or run `prodwheels checkout`.",
        )
    return sources


def refuse_conflicts(options: PlanOptions, sources: dict[str, Path | None]) -> None:
    """Raise InputError if one of TheRock's flags contradicts the recipes and their sources."""
    for project, recipe in THEROCK_PROJECTS.items():
        if recipe not in sources:
            continue
        (given, wanted), source = _flags_of(options, project), sources[recipe]
        if wanted is False:
            raise InputError(
                f"--no-build-{project} is given, and {recipe} is among the recipes",
                "Leave out one of the two.",
            )
        if given and source and given.expanduser().resolve() != source.resolve():
            raise InputError(
                f"--{project}-dir and --source give {recipe} different checkouts",
                "Leave out one of the two.",
            )


def _flags_of(options: PlanOptions, project: str) -> tuple[Path | None, bool | None]:
    """Return a project's --PROJECT-dir and --build-PROJECT."""
    name = project.replace("-", "_")
    return getattr(options, f"{name}_dir"), getattr(options, f"build_{name}", None)


def _meant_for_the_stack(options: PlanOptions) -> bool:
    """Whether building the default recipe instead would be a surprise."""
    folders = (_flags_of(options, project)[0] for project in THEROCK_PROJECTS)
    return any(
        (options.root_checkout_dir, options.pytorch_rocm_arch, options.release_type, *folders)
    )


def implied_targets(python: Path) -> tuple[str, str]:
    """Return a target list that nobody typed, or "", and where it came from."""
    if listed := os.environ.get("PYTORCH_ROCM_ARCH", "").strip():
        return listed, "PYTORCH_ROCM_ARCH"
    command = [str(python), "-I", "-m", "rocm_sdk", "targets"]
    answer = process.run(command, env=isolated_environment(), check=False)
    return "" if answer.returncode else answer.stdout.strip(), "the installed ROCm SDK"
