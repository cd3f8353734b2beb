"""Which wheels of a set get installed together.

Two wheels of one distribution are alternatives. Each is judged with what it requires, and with
the set's other wheels that agree with it in GPU vendor, Python and architecture.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from prodwheels.check.needs import Need
from prodwheels.scan import WheelReport

_Chosen = dict[str, WheelReport]


def group_installs(
    wheels: Sequence[WheelReport], needs: Mapping[WheelReport, Sequence[Need]]
) -> list[list[WheelReport]]:
    """Every wheel is in at least one of the installs."""
    by_name: dict[str, list[WheelReport]] = {}
    for wheel in wheels:
        by_name.setdefault(wheel.name, []).append(wheel)
    if len(by_name) == len(wheels):
        return [list(wheels)] if wheels else []
    traits = {w: w.variant for w in wheels}

    def fits(wheel: WheelReport, others: Iterable[WheelReport]) -> bool:
        pairs = (
            pair for other in others for pair in zip(traits[wheel], traits[other], strict=True)
        )
        return all(mine & theirs or not (mine and theirs) for mine, theirs in pairs)

    required = {need.name for wheel in wheels for need in needs[wheel] if need.name != wheel.name}
    tops = [wheel for wheel in wheels if wheel.name not in required]
    installs: list[list[WheelReport]] = []
    for seed in (*tops, *wheels):
        if any(seed in install for install in installs):
            continue
        chosen, _ = _with_requirements(seed, {}, by_name, needs, fits)
        for top in tops:
            if top.name not in chosen and fits(top, chosen.values()):
                larger, agrees = _with_requirements(top, chosen, by_name, needs, fits)
                chosen = larger if agrees else chosen
        installs.append([wheel for wheel in wheels if chosen.get(wheel.name) is wheel])
    return installs


def _with_requirements(
    root: WheelReport,
    before: _Chosen,
    by_name: Mapping[str, Sequence[WheelReport]],
    needs: Mapping[WheelReport, Sequence[Need]],
    fits: Callable[[WheelReport, Iterable[WheelReport]], bool],
) -> tuple[_Chosen, bool]:
    """`before` with a wheel and all it may require, and whether that went without a conflict."""
    chosen, added, agrees = {**before, root.name: root}, [root], True
    for wheel in added:
        for need in needs[wheel]:
            candidates = by_name.get(need.name, ())
            accepted = [other for other in candidates if need.accepts(other)] or candidates
            if need.name in chosen:
                agrees &= chosen[need.name] in accepted
            elif accepted:
                best = max(accepted, key=lambda w: (fits(w, chosen.values()), w.version))
                if "" in need.under or fits(best, chosen.values()):
                    agrees &= fits(best, before.values())
                    chosen[need.name] = best
                    added.append(best)
    return chosen, agrees
