"""The wheels that hold a variant's GPU runtime: made from a ROCm prefix, or fetched from NVIDIA."""

import sys
from collections.abc import Iterable
from pathlib import Path

from prodwheels import process
from prodwheels.binary import read_elf
from prodwheels.environment import isolated_environment
from prodwheels.pipeline.context import Context
from prodwheels.pipeline.folders import remade
from prodwheels.pipeline.stamps import digest, tool_digest
from prodwheels.sdk import build_sdk, prefix_fingerprint
from prodwheels.toolchain import Toolchain, nvidia_requirements


def rocm_wheels(context: Context, toolchain: Toolchain) -> list[Path]:
    variant, devel = context.variant, context.options.sdk_devel
    wanted = [step.recipe.sdk_libraries for step in variant.steps]
    roots = (
        None if devel or None in wanted else sorted({n for names in wanted for n in names or ()})
    )
    fingerprint = prefix_fingerprint(toolchain.prefix)
    inputs = digest(tool_digest(), fingerprint, toolchain.version, variant.targets, roots, devel)

    def work() -> Iterable[Path]:
        folder = variant.folder / "_sdk"
        with remade(folder) as scratch:
            made = build_sdk(
                toolchain.prefix,
                toolchain.version,
                scratch,
                targets=variant.targets,
                devel=devel,
                roots=roots,
                status=context.reporter.noted,
                warn_of_gaps=False,  # The check tells of those that matter to the set.
            )
        return [folder / wheel.name for wheel in made.wheels]

    return list(context.stage(variant.folder, "sdk", "SDK wheels", inputs, work))


def nvidia_wheels(context: Context, toolchain: Toolchain, sonames: Iterable[str]) -> list[Path]:
    """NVIDIA's wheels for these libraries, and for the libraries that they need in turn."""
    requirements = nvidia_requirements(toolchain, _with_needs(toolchain, sonames))
    if not requirements:
        return []
    arguments = [*context.options.pip_arguments, *requirements]
    name = f"nvidia-{digest(arguments)[:12]}"
    folder = context.variant.folder / f"_{name}"

    def work() -> Iterable[Path]:
        pip = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check", "--no-input"]
        with remade(folder) as scratch:
            process.run_logged(
                [*pip, "--only-binary=:all:", "--dest", str(scratch), *arguments],
                env=isolated_environment(),
                log=context.variant.folder / "download.log",
                what=f"downloading {' '.join(requirements)}",
                fix="Check that pip can reach its index, or give those wheels with --with.",
            )
        return sorted(folder.glob("*.whl"))

    return list(context.stage(context.variant.folder, name, "NVIDIA's wheels", name, work))


def _with_needs(toolchain: Toolchain, sonames: Iterable[str]) -> set[str]:
    found: set[str] = set()
    pending = list(sonames)
    while pending:
        soname = pending.pop()
        if soname not in found and nvidia_requirements(toolchain, [soname]):
            found.add(soname)
            paths = (path for folder in toolchain.library_dirs for path in folder.glob(soname))
            if path := next(paths, None):
                with path.open("rb") as file:
                    pending += read_elf(file).needed
    return found
