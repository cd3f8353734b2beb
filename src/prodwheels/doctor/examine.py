"""Explaining an installed environment, even when the import crashes or hangs."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from prodwheels import manylinux
from prodwheels.doctor.kernels import kernel_problems
from prodwheels.doctor.libraries import Replay, shadowing_problems
from prodwheels.doctor.model import Diagnosis, ModuleReport
from prodwheels.doctor.requirements import Stack, pip_install, stack_of
from prodwheels.doctor.trace import Trace, trace_import
from prodwheels.environment.gpus import detect_gpus
from prodwheels.environment.survey import Survey, survey
from prodwheels.errors import InputError
from prodwheels.parts import Part
from prodwheels.targets import Target
from prodwheels.vendors import all_vendors
from prodwheels.wheelset.findings import Finding

_VENDOR = tuple(prefix for one in all_vendors() for prefix in one.wheel_prefixes)
_SHIM = re.compile(r"_\w+_preload/__init__\.py|\w+/_rocm_init\.py")
_TOP_LEVEL = re.compile(r"([a-zA-Z]\w*)(/__init__\.py|\.py|\.[\w.-]*so)")
_RELEVANT = re.compile(r"LD_(LIBRARY_PATH|PRELOAD)|PYTHONPATH|(ROCM|ROCR|HIP|HSA|CUDA)_\w+")
_HOW = {"exited": "ended the process", "crashed": "crashed", "hung": "hung"}


def examine(
    python: Path,
    module: str | None = None,
    *,
    targets: Sequence[Target] = (),
    timeout: float = 120,
    parts: Sequence[Part] | None = None,
) -> Diagnosis:
    """Import `module`, by default each GPU package, and say what is wrong and what mends it."""
    found = survey(python, timeout)
    modules = [module] if module else _gpu_modules(found)
    if not modules:
        raise InputError(
            f"{found.executable} has no package that uses a GPU runtime",
            "Name the module to examine, or give --python with another environment's interpreter.",
        )
    gpus = tuple(targets) or detect_gpus()
    stacks = {name: stack_of(name, found) for name in modules}
    relevant = {one for stack in stacks.values() for one in stack.distributions}
    return Diagnosis(
        python=found.executable,
        python_version=found.version,
        glibc=found.glibc,
        gpus=tuple(map(str, gpus)),
        environment={k: v for k, v in sorted(os.environ.items()) if _RELEVANT.fullmatch(k)},
        distributions={
            name: one.version
            for name, one in sorted(found.distributions.items())
            if one in relevant or name.startswith(_VENDOR)
        },
        modules=tuple(
            _report(name, stack, found, gpus, parts, timeout) for name, stack in stacks.items()
        ),
    )


def _gpu_modules(found: Survey) -> list[str]:
    users = [
        one
        for one in found.distributions.values()
        if not one.name.startswith(_VENDOR)
        and one.libraries
        and (
            any(dependency.name.startswith(_VENDOR) for dependency in found.dependencies_of(one))
            or any(map(_SHIM.fullmatch, one.files))
        )
    ]
    modules = []
    for one in users:
        tops = {match[1] for name in one.files if (match := _TOP_LEVEL.fullmatch(name))}
        modules += sorted(tops & {one.name.replace("-", "_")} or tops)
    return modules or (["rocm_sdk"] if "rocm" in found.distributions else [])


def _report(
    module: str,
    stack: Stack,
    found: Survey,
    gpus: Sequence[Target],
    parts: Sequence[Part] | None,
    timeout: float,
) -> ModuleReport:
    trace = trace_import(found.executable, module, timeout)
    replay = Replay(found, trace)
    winners = replay.winners()
    causes = list(stack.problems)
    if trace.outcome != "imported":
        for name, needers in sorted(replay.missing(stack.distributions).items()):
            message = f"{name} is not found; it is needed by {', '.join(sorted(needers))}"
            causes.append(
                Finding.general("missing-library", "error", message, _supply(name, stack, found))
            )
    causes += shadowing_problems(winners, found, stack.distributions)
    problems = [*_failure(module, trace, causes, stack, found), *causes]
    problems += kernel_problems(replay.loaded, stack.distributions, found, gpus, parts)
    return ModuleReport(module, trace.outcome, trace.output, tuple(winners), tuple(problems))


def _failure(
    module: str, trace: Trace, causes: list[Finding], stack: Stack, found: Survey
) -> Iterator[Finding]:
    if trace.outcome == "imported":
        return
    if trace.outcome == "raised":
        message = f"import {module} raised {trace.detail}"
    else:
        when = "at exit, after" if trace.at_exit else "during"
        message = f"{trace.inside or 'Python'} {_HOW[trace.outcome]} {when} import {module}"
        message += f" ({trace.detail})"
        if trace.opened and not trace.inside and not trace.at_exit:
            message += f"; the last library opened was {trace.opened[-1][0]}"
    owner = found.owners.get(os.path.realpath(trace.inside)) if trace.inside else None
    if causes:
        fix = causes[0].fix
    elif not stack.distributions and trace.detail.startswith("ModuleNotFoundError"):
        fix = f"Install the package that has {module}, or check --python."
    elif blamed := owner or next(iter(stack.distributions), None):
        fix = pip_install(found, "--force-reinstall", "--no-deps", blamed.pin)
        fix += "  # then check the GPU driver" if trace.inside else ""
    else:
        fix = "Report it to that module's maintainers, with the output of doctor --json."
    yield Finding.general(f"import-{trace.outcome}", "error", message, fix)


def _supply(name: str, stack: Stack, found: Survey) -> str:
    """The command that brings a missing library."""
    if name in manylinux.DRIVER_LIBRARIES:
        return "Install NVIDIA's driver; in a container, pass the GPU through."
    for path, owner in found.owners.items():
        if os.path.basename(path) != name:
            continue
        if not os.path.exists(path):
            return pip_install(found, "--force-reinstall", "--no-deps", owner.pin)
        return (
            f"{owner.name} has it, but nothing leads the loader there: prodwheels repair WHEEL "
            f"--with PROVIDERS, or for now export LD_LIBRARY_PATH={os.path.dirname(path)}"
        )
    if stack.problems:
        return stack.problems[0].fix
    return f"No installed wheel has {name}: install one that does, or repair the wheel with it."
