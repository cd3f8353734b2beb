"""Putting wrappers in front of the GPU compilers, and reading what they did."""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from prodwheels.owned import OwnedFolder
from prodwheels.pipeline.context import Context
from prodwheels.plan import Step
from prodwheels.plan.enforcement import ENFORCED_TARGETS, wrapped_prefix
from prodwheels.toolchain.wrapper.record import Compiled, parse
from prodwheels.toolchain.wrapping import wrap_toolchain
from prodwheels.vendors import vendor


def errors_log(step: Step) -> Path:
    """The compiler's errors for the targets that a file was then compiled without."""
    return step.folder.root / "targets-errors.log"


def object_store(step: Step) -> Path:
    """The folder in which the wrappers keep objects for other Pythons, if it is there."""
    return step.folder.root / "objects"


def _record(step: Step) -> Path:
    return step.folder.root / "targets.log"


def set_up_wrappers(context: Context) -> None:
    toolchain = context.variant.toolchain
    for step in context.variant.steps:
        if toolchain and (folder := wrapped_prefix(step.recipe, toolchain, step.folder)):
            names, real = vendor(toolchain.backend).prefix_variables, unwrapped_env(context, step)
            settings = {
                "env": {name: real[name] for name in names if name in real},
                "unset": list(names),
                "source": str(step.folder.source),
                "record": str(_record(step)),
                "errors": str(errors_log(step)),
                "store": str(object_store(step)),
            }
            # Not `toolchain_digest`, which has paths: a cache should hit from another folder.
            identity = " ".join(context.contents(toolchain.code_generators).values())
            owned, targets = OwnedFolder(context.variant.folder), list(map(str, step.targets))
            wrap_toolchain(toolchain, folder, owned, targets, identity, settings)


def unwrapped_env(context: Context, step: Step) -> dict[str, str]:
    """The step's environment, for a compile that chooses its own target."""
    env, toolchain = context.env(step), context.variant.toolchain
    if toolchain is None or ENFORCED_TARGETS not in env:
        return env
    names, real = vendor(toolchain.backend).prefix_variables, context.request.user_env
    real = {**real, **toolchain.env}
    kept = {name: value for name, value in env.items() if name not in names}
    return kept | {name: real[name] for name in names if name in real}


def compiled_files(step: Step) -> list[Compiled] | None:
    """The sources that the GPU compiler has compiled in this step's tree, in any run.

    None if the targets are not enforced.
    """
    if ENFORCED_TARGETS not in step.env:
        return None
    # A compiler cache does not start the wrapper, but prints its line again.
    lines = [*_lines(_record(step)), *_last_run(step)]
    latest = {entry.source: entry for entry in filter(None, map(parse, lines))}
    entries = [entry for name, entry in sorted(latest.items()) if _exists(step, name)]
    OwnedFolder(step.folder.root).write_text(_record(step), "".join(f"{e}\n" for e in entries))
    return entries


def _exists(step: Step, source: str) -> bool:
    return (step.folder.source / source).exists()


def _last_run(step: Step) -> Iterable[str]:
    start = f"$ {shlex.join(step.command[:3])}"
    lines: list[str] = []
    for line in _lines(step.folder.log):
        if line.startswith(start):
            lines = []
        elif "prodwheels: " in line:
            lines.append(line)
    return lines


def _lines(path: Path) -> Iterator[str]:
    if path.is_file():
        with path.open(encoding="utf-8", errors="replace") as file:
            yield from (line.rstrip("\n") for line in file)
