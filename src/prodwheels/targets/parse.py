"""Target lists as people type them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NoReturn

from prodwheels.errors import InputError, suggest
from prodwheels.targets.catalogue import (
    GENERIC_GFX,
    GFX_FAMILIES,
    GFX_FEATURES,
    KNOWN_GFX,
    KNOWN_SM,
    SM_FAMILIES,
)
from prodwheels.targets.model import Backend, Cpu, Gfx, Sm, Target

_PASTED = re.compile(r"""[|"'\[\]\ufeff]""")
_SM = re.compile(r"(?:(sm|compute)[_-]?)?(\d{1,2})\.?(\d)([af]?)(-real|-virtual)?")
_MOST_COMPLETIONS = 8
_EXAMPLE = "Name targets as in gfx942, gfx90a:xnack-, gfx94X-dcgpu, sm_90, 9.0a+PTX, Hopper, cpu."

_FAMILIES = {name.lower(): members for name, members in (GFX_FAMILIES | SM_FAMILIES).items()}
# gfx94X alone means the whole family.
_FAMILIES |= {
    name.removesuffix("-all"): members for name, members in _FAMILIES.items() if "x-all" in name
}


def parse_targets(text: str | Iterable[str]) -> tuple[Target, ...]:
    """The targets in a list, families expanded, in the order given and without repeats."""
    words = split_words(text if isinstance(text, str) else " ".join(text), pasted=True)
    if not words:
        raise InputError("the target list is empty", _EXAMPLE)
    targets = dict.fromkeys(target for word in words for target in _parse_word(word))
    merged = tuple(
        target
        for target in targets
        if not (isinstance(target, Sm) and not target.ptx and replace(target, ptx=True) in targets)
    )
    _refuse_mixed_features(merged)
    return merged


def split_words(*lists: str, pasted: bool = False) -> list[str]:
    """`pasted` also drops the quotes and brackets of a list from code, so it is not for globs."""
    text = " ".join(lists)
    return re.findall(r"[^\s,;]+", _PASTED.sub(" ", text) if pasted else text)


def by_backend(targets: Iterable[Target]) -> dict[Backend, tuple[Target, ...]]:
    """One group of targets for each vendor named."""
    groups: dict[Backend, tuple[Target, ...]] = {}
    for target in targets:
        groups[target.backend] = (*groups.get(target.backend, ()), target)
    return groups


def _parse_word(word: str) -> list[Target]:
    lowered = word.lower()
    if lowered == "cpu":
        return [Cpu()]
    ptx = lowered.endswith("+ptx")
    name, *features = lowered.removesuffix("+ptx").split(":")
    targets: list[Target] = []
    for member in _FAMILIES.get(name, (name,)):
        if member in KNOWN_GFX:
            if ptx:
                raise InputError(f"{word}: +PTX is for NVIDIA targets only", "Remove +PTX.")
            targets.append(Gfx(member, _gfx_features(word, member, features)))
        else:
            sm = _parse_sm(word, member, ptx)
            if features:
                raise InputError(
                    f"{word}: only AMD targets have features", f"Remove :{':'.join(features)}."
                )
            targets.append(sm)
    return targets


def _parse_sm(word: str, name: str, ptx: bool) -> Sm:
    match = _SM.fullmatch(name)
    if not match or int(match[2] + match[3]) not in KNOWN_SM:
        _unknown(word, name)
    number, suffix = int(match[2] + match[3]), match[4]
    first = {"a": 90, "f": 100}.get(suffix, 0)
    if number < first:
        raise InputError(
            f"{word}: the suffix '{suffix}' exists only from sm_{first}", f"Use sm_{number}."
        )
    return Sm(number, suffix, ptx or match[1] == "compute" or match[5] == "-virtual")


def _unknown(word: str, name: str) -> NoReturn:
    # Only GPUs that some family has are worth suggesting; the rest are museum pieces.
    single = sorted({member for members in GFX_FAMILIES.values() for member in members})
    single += [spelling for n in sorted(KNOWN_SM) for spelling in (str(Sm(n)), Sm(n).dotted)]
    stem = name.partition(".")[0] + "." if "." in name else name
    completions = [known for known in single if known.startswith(stem)]
    if 0 < len(completions) <= _MOST_COMPLETIONS:
        hint = f"Did you mean {' or '.join(completions)}?"
    else:
        hint = suggest(name, [*single, *GENERIC_GFX, *GFX_FAMILIES, *SM_FAMILIES, "cpu"])
    raise InputError(f"unknown target '{word}'", hint if hint.startswith("Did") else _EXAMPLE)


def _gfx_features(word: str, processor: str, features: list[str]) -> tuple[str, ...]:
    spellings = [name + sign for name in GFX_FEATURES for sign in "+-"]
    for feature in features:
        if feature not in spellings:
            raise InputError(f"{word}: unknown feature '{feature}'", suggest(feature, spellings))
        if processor not in GFX_FEATURES[feature[:-1]]:
            raise InputError(
                f"{word}: {processor} has no {feature[:-1]} setting", f"Remove :{feature}."
            )
    chosen = tuple(sorted(set(features)))
    if len({feature[:-1] for feature in chosen}) < len(chosen):
        raise InputError(f"{word}: a feature is both on and off", "List it as two targets.")
    return chosen


def _refuse_mixed_features(targets: tuple[Target, ...]) -> None:
    """clang refuses one processor listed both with a feature and without it."""
    first_seen: dict[str, Gfx] = {}
    for target in targets:
        if isinstance(target, Gfx):
            other = first_seen.setdefault(target.processor, target)
            if [f[:-1] for f in other.features] != [f[:-1] for f in target.features]:
                raise InputError(
                    f"{other} and {target} cannot be compiled together",
                    f"Name the same features on both, or list {target.processor} alone: "
                    "it runs with any setting.",
                )
