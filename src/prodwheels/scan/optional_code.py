"""Telling which of a library's fat binaries belong to an optional part."""

from collections.abc import Sequence

from prodwheels import binary
from prodwheels.binary import ParseBudget
from prodwheels.parts import Part
from prodwheels.scan import gpu, search
from prodwheels.wheelset.contents import GpuCode

_KERNEL_DESCRIPTOR = ".kd\0"  # Ends the name of a symbol that every AMD kernel has.


def mark_optional(
    container: gpu.Container, code: GpuCode, parts: Sequence[Part], budget: ParseBudget
) -> None:
    """Fill `code.optional`, reading only the bundles that lack one of the library's targets."""
    markers = [_KERNEL_DESCRIPTOR, *(text for part in parts for text in part.kernels)]
    for bundle in binary.read_bundles(container.region):
        entries = [entry for entry in bundle.entries if entry.target and entry.size]
        targets = frozenset(entry.target for entry in entries)
        if not entries or targets == code.counts.keys():
            continue
        first = min(entries, key=lambda entry: entry.offset)
        found = search.find_all(gpu.metered(bundle.entry_chunks(first), budget), markers)
        part = next((part for part in parts if not found.isdisjoint(part.kernels)), None)
        if part or not found:
            key = (targets, part)
            code.optional[key] = code.optional.get(key, 0) + 1
