"""Target lists as people type them."""

import re
from collections.abc import Iterable

from prodwheels.errors import InputError, suggest
from prodwheels.gpus.amd import Gfx
from prodwheels.gpus.nvidia import Sm
from prodwheels.gpus.target import NO_GPU, Backend, Cpu, Target
from prodwheels.vendors import all_vendors, vendor

__all__ = [
    "BACKENDS",
    "NO_GPU",
    "Backend",
    "Cpu",
    "Gfx",
    "Sm",
    "Target",
    "by_backend",
    "parse_targets",
    "split_words",
]

BACKENDS: tuple[Backend, ...] = tuple(one.name for one in all_vendors())

_PASTED = re.compile(r"""[|"'\[\]\ufeff]""")
_MOST_COMPLETIONS = 8
_EXAMPLE = "Name targets as in gfx942, gfx90a:xnack-, gfx94X-dcgpu, sm_90, 9.0a+PTX, Hopper, cpu."


def parse_targets(text: str | Iterable[str]) -> tuple[Target, ...]:
    """The targets in a list, families expanded, in the order given and without repeats."""
    words = split_words(text if isinstance(text, str) else " ".join(text), pasted=True)
    if not words:
        raise InputError("the target list is empty", _EXAMPLE)
    targets = dict.fromkeys(target for word in words for target in _parse_word(word))
    groups = by_backend(targets).items()
    kept = {target for backend, group in groups for target in vendor(backend).reconcile(group)}
    return tuple(target for target in targets if target in kept)


def split_words(*lists: str, pasted: bool = False) -> list[str]:
    """Split at blanks, commas and semicolons. `pasted` also drops quotes and brackets."""
    text = " ".join(lists)
    return re.findall(r"[^\s,;]+", _PASTED.sub(" ", text) if pasted else text)


def by_backend(targets: Iterable[Target]) -> dict[Backend, tuple[Target, ...]]:
    """One group of targets for each vendor named."""
    groups: dict[Backend, tuple[Target, ...]] = {}
    for target in targets:
        groups[target.backend] = (*groups.get(target.backend, ()), target)
    return groups


def _parse_word(word: str) -> list[Target]:
    for one in all_vendors():
        if targets := one.parse(word):
            return targets
    raise InputError(f"unknown target '{word}'", _nearest(word))


def _nearest(word: str) -> str:
    name = word.lower().removesuffix("+ptx").partition(":")[0]
    offered = [one.suggestions() for one in all_vendors()]
    single = [target for targets, _ in offered for target in targets]
    stem = name.partition(".")[0] + "." if "." in name else name
    completions = [known for known in single if known.startswith(stem)]
    if 0 < len(completions) <= _MOST_COMPLETIONS:
        return f"Did you mean {' or '.join(completions)}?"
    hint = suggest(name, [*single, *(family for _, families in offered for family in families)])
    return hint if hint.startswith("Did") else _EXAMPLE
