"""Explaining an installed environment, even when the import crashes or hangs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from prodwheels.doctor.failure import import_problems
from prodwheels.doctor.kernels import kernel_problems
from prodwheels.doctor.model import Diagnosis, ModuleReport
from prodwheels.doctor.modules import gpu_modules, gpu_plugins, is_vendors, modules_under
from prodwheels.doctor.run import ImportRun
from prodwheels.environment.gpus import detect_gpus
from prodwheels.environment.survey import survey
from prodwheels.errors import InputError
from prodwheels.parts import Part
from prodwheels.targets import Target
from prodwheels.vendors import all_vendors, vendor

_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "GLIBC_TUNABLES", "OMP_", "GOMP_")


def examine(
    python: Path,
    module: str | None = None,
    *,
    targets: Sequence[Target] = (),
    timeout: float = 120,
    parts: Sequence[Part] | None = None,
) -> Diagnosis:
    """Import `module`, by default each GPU package, and say what is wrong and what fixes it."""
    found = survey(python, timeout)
    modules = modules_under(module, found) if module else gpu_modules(found)
    if not modules:
        raise InputError(
            f"{found.executable} has no package that uses a GPU runtime",
            "Name the module to examine, or give --python with another environment's interpreter.",
        )
    plugins = {name: gpu_plugins(name, found) for name in modules}
    modules += (plugin for names in plugins.values() for plugin in names)
    gpus = tuple(targets) or detect_gpus()
    drivers = _drivers(gpus)
    runs = [ImportRun(name, found, timeout) for name in dict.fromkeys(modules)]
    relevant = {one for run in runs for one in run.stack.distributions}
    variables = (*_VARIABLES, *(name for one in all_vendors() for name in one.variable_prefixes))
    return Diagnosis(
        python=found.executable,
        python_version=found.version,
        glibc=found.glibc,
        gpus=tuple(map(str, gpus)),
        environment={k: v for k, v in sorted(os.environ.items()) if k.startswith(variables)},
        distributions={
            name: one.version
            for name, one in sorted(found.distributions.items())
            if one in relevant or is_vendors(one)
        },
        modules=tuple(
            _report(run, gpus, drivers, parts, bool(plugins.get(run.module))) for run in runs
        ),
        drivers={gpu.backend: version for gpu, version in drivers.items()},
    )


def _drivers(gpus: Sequence[Target]) -> dict[Target, str]:
    """The driver's version for each of the GPUs that this machine has. Others have another."""
    drivers: dict[Target, str] = {}
    for backend in dict.fromkeys(gpu.backend for gpu in gpus):
        if version := vendor(backend).driver_version():
            here = {gpu.base for gpu in vendor(backend).targets_to_advise_on()}
            drivers |= {gpu: version for gpu in gpus if gpu.base in here}
    return drivers


def _report(
    run: ImportRun,
    gpus: Sequence[Target],
    drivers: Mapping[Target, str],
    parts: Sequence[Part] | None,
    has_plugins: bool,
) -> ModuleReport:
    problems = (*import_problems(run), *kernel_problems(run, gpus, drivers, parts, has_plugins))
    winners = tuple(run.replay.winners())
    return ModuleReport(run.module, run.trace.outcome, run.trace.output, winners, problems)
