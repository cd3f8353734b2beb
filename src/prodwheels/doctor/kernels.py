"""Whether the installed libraries hold kernels for a GPU."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from prodwheels.doctor.requirements import pip_install
from prodwheels.environment.survey import Installed, Survey
from prodwheels.errors import InputError
from prodwheels.linkage import Library
from prodwheels.parts import Part
from prodwheels.scan import scan_library
from prodwheels.targets import Target
from prodwheels.wheelset import coverage
from prodwheels.wheelset.contents import Binary, KernelData, kernel_data_folders
from prodwheels.wheelset.coverage import GpuCodeFile
from prodwheels.wheelset.findings import Finding


def kernel_problems(
    loaded: Sequence[Library],
    stack: Sequence[Installed],
    survey: Survey,
    gpus: Sequence[Target],
    parts: Sequence[Part] | None,
) -> Iterator[Finding]:
    if not gpus or not stack:
        return
    paths = dict.fromkeys(lib.path for lib in loaded if survey.owners.get(lib.path) in stack)
    binaries = [
        binary for path in paths for binary in scan_library(Path(path), parts=parts).binaries
    ]
    backends = {backend for binary in binaries for backend in binary.backends}
    if binaries and backends.isdisjoint(gpu.backend for gpu in gpus):
        built_for = " and ".join(sorted(backends)) or "the CPU"
        yield Finding.general(
            "no-kernels",
            "warning",
            f"{stack[0].pin} is built for {built_for}, so it cannot use {gpus[0]}",
            f"Install the {gpus[0].backend} variant of {stack[0].name}.",
        )
    # From site-packages, as in a wheel: the folders above it could have any name.
    libraries = {
        os.path.relpath(binary.path, survey.owners[binary.path].info.parent.resolve()): binary
        for binary in binaries
    }
    files = coverage.gpu_code_files(libraries, list(_kernel_data(survey)), parts)
    for gpu in (gpu for gpu in gpus if gpu.backend in backends):
        yield from _judge([f for f in files if f.backend == gpu.backend], gpu, stack, survey)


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
        if shortfall.everything or (shortfall.fat_binaries and coverage.gaps_are_faults(file)):
            others = shortfall.fat_binaries or [file.code.counts if file.is_library else {}]
            for library in libraries:
                instead = lacking.setdefault(survey.owners[library.path], {}).setdefault(
                    library, []
                )
                instead += (name for names in others for name in names)
    for owner, libraries_of_owner in lacking.items():
        names = ", ".join(Path(library.path).name for library in libraries_of_owner)
        has = sorted({name for codes in libraries_of_owner.values() for name in codes})
        message = f"{names} of {owner.pin} has no kernels for {gpu}"
        message += f", only for {' '.join(has)}" if has else ""
        yield Finding.general("no-kernels", "error", message, _fix(owner, gpu, stack, survey))
    for part in dict.fromkeys(absent):
        yield Finding.general("missing-part", "warning", part.absence([gpu]), part.remedy)


def _kernel_data(survey: Survey) -> Iterator[tuple[str, KernelData]]:
    """The kernel data of every installed distribution, since a device wheel may be anyone's."""
    for installed in survey.distributions.values():
        folders = kernel_data_folders((name, 0) for name in installed.files)
        yield from ((data.path, data) for data in folders)
        for name in (name for name in installed.files if name.endswith(".kpack")):
            with suppress(InputError):
                archives = scan_library(installed.info.parent / name).kernel_data
                yield from ((name, data) for data in archives)


def _fix(owner: Installed, gpu: Target, stack: Sequence[Installed], survey: Survey) -> str:
    extra = f"device-{gpu.base}"
    for installed in (owner, *reversed(stack)):
        if extra in installed.extras:
            return pip_install(survey, f"{installed.name}[{extra}]=={installed.version}")
    return f"Install a {owner.name} that was built for it: prodwheels build --targets {gpu} ..."
