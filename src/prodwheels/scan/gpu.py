"""The GPU code in one file."""

from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from prodwheels import binary
from prodwheels.binary import CodeObject, Elf, FormatError, ParseBudget, Region, UnsupportedFormat
from prodwheels.targets import Backend
from prodwheels.vendors import all_vendors
from prodwheels.vendors.base import CodeFormat
from prodwheels.wheelset.contents import GpuCode

_MAX_CODE_OBJECTS = 1 << 20
_MAX_TARGETS = 256
_LARGEST_EMPTY = 8 << 10
# What each takes from an budget.
_CODE_OBJECT_COST = 1024
_EXPANDED_BYTES_A_UNIT = 64

_FatBinary = tuple[list[tuple[str, int]], bool]  # Targets and sizes; whether it has kernels.


class Container(NamedTuple):
    """A row of HIP bundles or of CUDA fat binaries."""

    backend: Backend
    format: CodeFormat
    region: Region


def containers(file: IO[bytes], elf: Elf) -> list[Container]:
    is_split = bool(elf.section(binary.KPACK_SECTION))  # Its bundles' section stays, emptied.
    return [
        Container(one.name, one.code_format, binary.section_region(file, section))
        for one in all_vendors()
        if one.code_format
        and (section := elf.section(one.code_section))
        and not (is_split and one.code_format == "offload-bundle")
    ]


def count_code(container: Container, code: GpuCode, budget: ParseBudget) -> None:
    """Add to `code`, which keeps what was counted before any error."""
    if not add_all(_fat_binaries(container, code, budget), code, budget) and container.region.size:
        raise FormatError("its section of GPU code holds only zeros")


def add_all(fat_binaries: Iterable[_FatBinary], code: GpuCode, budget: ParseBudget) -> int:
    """Count fat binaries into `code`. Returns how many, with their code objects, there were."""
    total = 0
    for fat_binary, has_kernels in fat_binaries:
        budget.spend(_CODE_OBJECT_COST * (1 + len(fat_binary)))
        total += 1 + len(fat_binary)
        new_targets = {target for target, _ in fat_binary if target not in code.counts}
        if total > _MAX_CODE_OBJECTS or len(code.counts) + len(new_targets) > _MAX_TARGETS:
            raise UnsupportedFormat("it holds too many code objects or targets to list")
        code.add(fat_binary, has_kernels)
    return total


def add_objects(groups: Iterable[list[CodeObject]], code: GpuCode, budget: ParseBudget) -> None:
    """Add code that was found bare, or in fat binaries outside their section."""

    def fat_binaries() -> Iterator[_FatBinary]:
        for group in groups:
            yield [(one.target, one.size) for one in group], any(one.has_kernels for one in group)
            for one in group:
                if one.ptx_version:
                    code.note_ptx(one.target, one.ptx_version)

    add_all(fat_binaries(), code, budget)


def code_chunks(found: list[Container], budget: ParseBudget) -> Iterator[bytes]:
    """All the code, decompressed."""
    for _, code_format, region in found:
        if code_format == "offload-bundle":
            streams = (bundle.chunks() for bundle in binary.read_bundles(region))
        else:
            streams = (e.chunks() for entries in binary.read_fatbins(region) for e in entries)
        for stream in streams:
            yield from metered(stream, budget)


def metered(code_object: Iterable[bytes], budget: ParseBudget) -> Iterator[bytes]:
    """The same chunks, each charged to the budget."""
    budget.spend(_CODE_OBJECT_COST)
    for chunk in code_object:
        budget.spend(len(chunk) // _EXPANDED_BYTES_A_UNIT)
        yield chunk


def _fat_binaries(
    container: Container, total: GpuCode, budget: ParseBudget
) -> Iterator[_FatBinary]:
    if container.format == "offload-bundle":
        for bundle in binary.read_bundles(container.region):
            if bundle.version == 1:  # Its end was found by reading it all.
                budget.spend(8 * bundle.size + bundle.plain_size // _EXPANDED_BYTES_A_UNIT)
            code = [entry for entry in bundle.entries if entry.target and entry.size]
            _refuse_garbled([entry.target for entry in code if bundle.is_garbled(entry)])
            yield [(entry.target, entry.size) for entry in code], True
    else:
        for entries in binary.read_fatbins(container.region):
            _refuse_garbled([entry.target for entry in entries if entry.is_garbled()])
            yield [(entry.target, entry.size) for entry in entries], _has_kernels(entries)
            for entry in entries:
                if entry.ptx_version:
                    total.note_ptx(entry.target, entry.ptx_version)


def _has_kernels(entries: tuple[binary.FatbinEntry, ...]) -> bool:
    """Whether a fat binary holds any kernel.

    nvcc's link step adds a fat binary with no code, for a default target of its own.
    """
    if any(entry.size > _LARGEST_EMPTY for entry in entries):
        return True
    codes = (b"".join(entry.chunks()) for entry in entries)
    return any(b".text." in code or b".entry" in code for code in codes)


def _refuse_garbled(targets: list[str]) -> None:
    if targets:
        raise FormatError(f"what it lists as {targets[0]} code is not a code object")
