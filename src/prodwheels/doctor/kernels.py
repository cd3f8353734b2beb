"""Whether the installed libraries hold kernels for a GPU."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from prodwheels.binary import KernelName, kernel_data_name, short_name
from prodwheels.doctor.model import Problem
from prodwheels.doctor.requirements import pip_install
from prodwheels.environment.survey import Installed, Survey
from prodwheels.errors import InputError
from prodwheels.linkage import Library
from prodwheels.parts import Part, part_of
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
        no_code = [binary for binary in binaries if _lacks_code(binary, gpu)]
        lacking = [b for b in binaries if b in no_code or _lacks_data(b, gpu, survey)]
        absent = [
            part
            for binary in binaries
            for codes, part in binary.code.optional
            if part and binary not in lacking and not any(map(gpu.runs, codes))
        ]
        essential = []
        for binary in lacking:
            part = part_of(binary.path)
            if part is None or _is_broken(part, gpu, survey):
                essential.append(binary)
            else:
                absent.append(part)
        for owner in dict.fromkeys(survey.owners[binary.path] for binary in essential):
            own = [binary for binary in essential if survey.owners[binary.path] is owner]
            names = ", ".join(Path(binary.path).name for binary in own)
            has = sorted({code for b in own if b in no_code for code in b.code_objects})
            message = f"{names} of {owner.pin} has no kernels for {gpu}"
            message += f", only for {' '.join(has)}" if has else ""
            yield Problem("no-kernels", "error", message, _fix(owner, gpu, stack, survey))
        for part in dict.fromkeys(absent):
            fix = f"Nothing, if you can do without. Otherwise install a {part.name} built for it."
            yield Problem("missing-part", "warning", part.absence([gpu]), fix)


def _lacks_code(binary: Binary, gpu: Target) -> bool:
    if binary.code_backend != gpu.backend or not (binary.code_objects or binary.kpack):
        return False
    return not any(gpu.runs(code) for code in (*binary.code_objects, *_packed_code(binary)))


def _packed_code(binary: Binary) -> Iterator[str]:
    """The targets of a split library's code, in the kpack archives that it would find."""
    if not binary.kpack:
        return
    folder = glob.escape(os.path.dirname(binary.path))
    for pattern in binary.kpack.globs:
        for archive in glob.glob(os.path.join(folder, pattern)):
            with suppress(InputError):
                for data in scan_library(Path(archive)).kernel_data:
                    for key, sizes in data.kpack.items():
                        yield from sizes if key.partition("#")[0] == binary.kpack.name else ()


def _lacks_data(binary: Binary, gpu: Target, survey: Survey) -> bool:
    """rocBLAS and its kin read kernels from a folder of their own name, from any wheel."""
    if gpu.backend != "rocm":
        return False
    if (part := part_of(binary.path)) and part.needs_data:
        return not any(part.names(n.folder) and gpu.runs(n.target) for n in _kernel_data(survey))
    stem = short_name(binary.path)
    return binary.reads_kernel_data and not any(
        stem in name.folder.split("/") and gpu.runs(name.target) for name in _kernel_data(survey)
    )


def _is_broken(part: Part, gpu: Target, survey: Survey) -> bool:
    """Whether a part that is made for this GPU came with none of its kernel data."""
    return (
        part.needs_data
        and part.is_meant_for(gpu.base)
        and not any(part.names(name.folder) for name in _kernel_data(survey))
    )


def _kernel_data(survey: Survey) -> Iterator[KernelName]:
    files = (file for installed in survey.distributions.values() for file in installed.files)
    return filter(None, map(kernel_data_name, files))


def _fix(owner: Installed, gpu: Target, stack: Sequence[Installed], survey: Survey) -> str:
    extra = f"device-{gpu.base}"
    for installed in (owner, *reversed(stack)):
        if extra in installed.extras:
            return pip_install(survey, f"{installed.name}[{extra}]=={installed.version}")
    return f"Install a {owner.name} that was built for it: prodwheels build --targets {gpu} ..."
