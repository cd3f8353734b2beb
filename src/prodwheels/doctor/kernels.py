"""Whether the installed libraries hold kernels for a GPU."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from prodwheels.binary import kernel_data_name
from prodwheels.doctor.model import Problem
from prodwheels.doctor.requirements import pip_install
from prodwheels.doctor.survey import Installed, Survey
from prodwheels.linkage import Library
from prodwheels.scan import Binary, scan_library
from prodwheels.targets import Target


def kernel_problems(
    loaded: Sequence[Library], stack: Sequence[Installed], survey: Survey, gpus: Sequence[Target]
) -> Iterator[Problem]:
    if not gpus or not stack:
        return
    paths = dict.fromkeys(lib.path for lib in loaded if survey.owners.get(lib.path) in stack)
    binaries = [binary for path in paths for binary in scan_library(Path(path)).binaries]
    backends = {backend for binary in binaries for backend in binary.backends}
    if binaries and backends.isdisjoint(gpu.backend for gpu in gpus):
        built_for = " and ".join(sorted(backends)) or "the CPU"
        yield Problem(
            "no-kernels",
            "warning",
            f"{stack[0].pin} is built for {built_for}, so it cannot use {gpus[0]}",
            f"Install the {gpus[0].backend} variant of {stack[0].name}.",
        )
    for gpu in (gpu for gpu in gpus if gpu.backend in backends):
        lacking = [binary for binary in binaries if _lacks(binary, gpu, survey)]
        for owner in dict.fromkeys(survey.owners[binary.path] for binary in lacking):
            own = [binary for binary in lacking if survey.owners[binary.path] is owner]
            names = ", ".join(Path(binary.path).name for binary in own)
            has = sorted({code for binary in own for code in binary.code_objects})
            message = f"{names} of {owner.pin} has no kernels for {gpu}"
            message += f", only for {' '.join(has)}" if has else ""
            yield Problem("no-kernels", "error", message, _fix(owner, gpu, stack, survey))


def _lacks(binary: Binary, gpu: Target, survey: Survey) -> bool:
    if binary.reads_kernel_data and gpu.backend == "rocm":
        return not _has_kernel_data(binary, gpu, survey)
    if binary.code_backend != gpu.backend or any(map(gpu.runs, binary.code_objects)):
        return False
    if binary.kpack:
        folder = Path(binary.path).parent
        patterns = (path.replace("@GFXARCH@", "*") for path in binary.kpack.search_paths)
        archives = (found for p in patterns if p[:1] != "/" for found in folder.glob(p))
        packed = (data for archive in archives for data in scan_library(archive).kernel_data)
        return not any(gpu.runs(code) for data in packed for code in data.code.counts)
    return bool(binary.code_objects)


def _has_kernel_data(binary: Binary, gpu: Target, survey: Survey) -> bool:
    """rocBLAS and its kin read kernels from a folder of their own name, from any wheel."""
    stem = Path(binary.path).name.removeprefix("lib").partition(".")[0]
    for installed in survey.distributions.values():
        for file in installed.files:
            name = kernel_data_name(file)
            if name and stem in name.folder.split("/") and _is_for(name.target, gpu):
                return True
    return False


def _is_for(name: str, gpu: Target) -> bool:
    return gpu.runs(name) or fnmatchcase(gpu.base, "gfx" + name[3:].replace("x", "?"))


def _fix(owner: Installed, gpu: Target, stack: Sequence[Installed], survey: Survey) -> str:
    extra = f"device-{gpu.base}"
    for installed in (owner, *reversed(stack)):
        if extra in installed.extras:
            return pip_install(survey, f"{installed.name}[{extra}]=={installed.version}")
    return f"Install a {owner.name} that was built for it: prodwheels build --targets {gpu} ..."
