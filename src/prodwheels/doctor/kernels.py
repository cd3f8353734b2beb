"""Whether the installed libraries hold kernels for a GPU."""

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from prodwheels.binary import kernel_data_name
from prodwheels.doctor.commands import pip_install, reinstall
from prodwheels.doctor.driver import driver_problems
from prodwheels.doctor.modules import backends_of
from prodwheels.doctor.run import ImportRun
from prodwheels.environment.survey import Installed, Survey
from prodwheels.errors import InputError
from prodwheels.parts import Part, part_of
from prodwheels.scan import scan_library
from prodwheels.targets import Target
from prodwheels.wheelset import coverage
from prodwheels.wheelset.contents import Binary, KernelData, kernel_data_folders
from prodwheels.wheelset.coverage import GpuCodeFile
from prodwheels.wheelset.findings import Finding
from prodwheels.wheelset.requirements import Dependency, walk_requirements


def kernel_problems(
    run: ImportRun,
    gpus: Sequence[Target],
    drivers: Mapping[Target, str],
    parts: Sequence[Part] | None,
    has_plugins: bool,
) -> Iterator[Finding]:
    stack, survey = run.stack.distributions, run.survey
    if not gpus or not stack:
        return
    loaded = [library for library in run.replay.loaded if run.owner(library) in stack]
    idle = [
        library
        for library in run.idle_libraries
        if backends_of([library]) or part_of(library.path, parts)
    ]
    binaries = {
        library.path: binary
        for library in (*loaded, *idle)
        for binary in scan_library(Path(library.path), parts=parts).binaries
    }
    backends = {backend for binary in binaries.values() for backend in binary.backends}
    if binaries and not has_plugins and backends.isdisjoint(gpu.backend for gpu in gpus):
        built_for = " and ".join(sorted(backends)) or "the CPU"
        yield Finding.general(
            "no-kernels",
            "warning",
            f"{stack[0].pin} is built for {built_for}, so it cannot use {gpus[0]}",
            f"Install the {gpus[0].backend} variant of {stack[0].name}.",
        )
    # From site-packages, as in a wheel: the folders above it could have any name.
    libraries = {
        os.path.relpath(path, survey.owners[path].info.parent.resolve()): binary
        for path, binary in binaries.items()
    }
    files = coverage.gpu_code_files(libraries, list(_kernel_data(survey)), parts)
    for gpu in (gpu for gpu in gpus if gpu.backend in backends):
        of_vendor = [file for file in files if file.backend == gpu.backend]
        in_use = _in_use(of_vendor, {library.path for library in idle}, gpu)
        yield from _judge(in_use, gpu, stack, survey)
        if gpu in drivers:
            yield from driver_problems(run, in_use, gpu, drivers[gpu])


def _in_use(files: Sequence[GpuCodeFile], idle: Container[str], gpu: Target) -> list[GpuCodeFile]:
    """Leave out libraries that are not loaded yet and may be alternatives, unless none serves."""
    libraries = [file for file in files if file.is_library and not (file.part or file.family)]
    optional = [file for file in libraries if file.source.path in idle]
    if optional == libraries and all(coverage.shortfall(f, gpu).everything for f in optional):
        return list(files)
    return [file for file in files if file not in optional]


def _judge(
    files: Sequence[GpuCodeFile], gpu: Target, stack: Sequence[Installed], survey: Survey
) -> Iterator[Finding]:
    lacking: dict[Installed, dict[Binary, list[str]]] = {}  # With the code that each has instead.
    absent: list[Part] = []
    for file in (file for file in files if not file.only_speeds_up):
        shortfall = coverage.shortfall(file, gpu)
        libraries = (file.source,) if isinstance(file.source, Binary) else file.readers
        if libraries or any(other.is_library and other.part == file.part for other in files):
            absent += shortfall.parts
        is_partial = shortfall.fat_binaries and coverage.gaps_are_faults(file, gpu)
        others = shortfall.fat_binaries or [file.code.counts if file.is_library else {}]
        for library in libraries if shortfall.everything or is_partial else ():
            owner = survey.owners[library.path]
            if obstacle := file.obstacle(gpu):
                message = f"{survey.describe(library.path)}: {obstacle.reason}"
                fix = _installation(owner, gpu, stack, survey) or obstacle.fix
                yield Finding.general("no-kernels", "error", message, fix)
            else:
                instead = lacking.setdefault(owner, {}).setdefault(library, [])
                instead += (name for names in others for name in names)
    for owner, libraries_of_owner in lacking.items():
        names = ", ".join(Path(library.path).name for library in libraries_of_owner)
        has = sorted({name for codes in libraries_of_owner.values() for name in codes})
        message = f"{names} of {owner.pin} has no kernels for {gpu}"
        message += f", only for {' '.join(has)}" if has else ""
        fix = _installation(owner, gpu, stack, survey)
        fix = fix or f"Install a {owner.name} that was built for {gpu}, or build one for it."
        yield Finding.general("no-kernels", "error", message, fix)
    for part in dict.fromkeys(absent):
        # Kernel files that the package offers for this GPU are not absent by design.
        if part.needs_data and (fix := _installation(stack[0], gpu, stack, survey)):
            message = f"{part.absence([gpu])}: its kernel files are not installed"
            yield Finding.general("no-kernels", "error", message, fix)
        else:
            yield Finding.general("missing-part", "warning", part.absence([gpu]), part.remedy)


def _kernel_data(survey: Survey) -> Iterator[tuple[str, KernelData]]:
    """The kernel data of every installed distribution, since a device wheel may be anyone's."""
    for installed in survey.distributions.values():
        names = [name for name in _kernel_files(installed) if _exists(installed, name)]
        yield from ((data.path, data) for data in kernel_data_folders((n, 0) for n in names))
        for name in (name for name in names if name.endswith(".kpack")):
            with suppress(InputError):
                archives = scan_library(installed.info.parent / name).kernel_data
                yield from ((name, data) for data in archives)


def _kernel_files(installed: Installed) -> list[str]:
    return [name for name in installed.files if name.endswith(".kpack") or kernel_data_name(name)]


def _is_for(name: str, gpu: Target) -> bool:
    data = kernel_data_name(name)
    return gpu.serves(data.target) if data else gpu.base in name


def _exists(installed: Installed, name: str) -> bool:
    return os.path.exists(f"{installed.info.parent}/{name}")


def _installation(owner: Installed, gpu: Target, stack: Sequence[Installed], survey: Survey) -> str:
    """The command that brings kernels for a GPU which are not there; empty if there is none."""
    if damaged := [
        one
        for one in survey.distributions.values()
        if any(_is_for(name, gpu) and not _exists(one, name) for name in _kernel_files(one))
    ]:
        return reinstall(survey, damaged)
    extra = f"device-{gpu.base}"
    for installed in (owner, *reversed(stack)):
        if extra in installed.extras and not _is_installed(installed, extra, survey):
            requirement = f"{installed.name}[{extra}]=={installed.version}"
            return pip_install(survey, [installed], requirement)
    return ""


def _is_installed(installed: Installed, extra: str, survey: Survey) -> bool:
    """Whether all that an extra asks for is there already, so that asking again brings nothing."""
    met = []

    def find(_: Installed, dependency: Dependency) -> Installed | None:
        found = survey.distributions.get(dependency.name)
        met.append(bool(found and dependency.accepts(found.version)))
        return found

    walk_requirements([(installed, extra)], survey.dependencies_of, find)
    return bool(met) and all(met)
