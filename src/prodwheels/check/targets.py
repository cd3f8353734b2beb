"""Whether everything in an install has code for the GPUs that it is asked for, or claims."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from prodwheels.check import coverage
from prodwheels.check.coverage import Holder, runs
from prodwheels.check.install import Install
from prodwheels.check.model import Code, Coverage, Finding, Severity, error_if, listing
from prodwheels.scan import WheelReport
from prodwheels.targets import Sm, Target

_MAX_LISTS_COMPARED = 256
_SHOWN = 12


class TargetCheck:
    """With no target asked for, the install answers for those its own packages were built for."""

    def __init__(self, install: Install, asked: Sequence[Target]) -> None:
        self.install, self.asked = install, asked
        self.holders = coverage.holders(install)
        self.own = [h for h in self.holders if h.is_library and h.wheel not in install.suppliers]
        self.targets = list(asked) or self._usual(self.own)

    def table(self) -> Iterator[Coverage]:
        columns = self.targets or self._usual(self.holders)
        for holder in self.holders:
            covers = {
                str(target): coverage.cover(holder.code, target, holder.file, holder.is_library)
                for target in columns
                if target.backend == holder.backend
            }
            if covers:
                yield Coverage(holder.wheel.path.name, holder.file, covers)

    def findings(self) -> Iterator[Finding]:
        for holder in self.holders:
            targets = [target for target in self.targets if target.backend == holder.backend]
            if holder.lacks:
                message = f"no wheel in the set holds {holder.lacks}"
                fix = "Add the device wheels, or the kernel files, for your targets to the set."
                yield _finding("missing-target", "error", holder, message, fix)
            else:
                yield from self._missing(holder, targets)
                yield from self._partial(holder, targets)
                yield from self._shadowed(holder)
        yield from self._missing_ptx()
        yield from self._unrequested()

    def _usual(self, holders: Sequence[Holder]) -> list[Target]:
        return coverage.in_order(t for h in holders for t in coverage.usual_targets(h.code))

    def _status(self, holder: Holder, target: Target) -> str:
        return coverage.cover(holder.code, target, holder.file, holder.is_library).status

    def _missing(self, holder: Holder, targets: list[Target]) -> Iterator[Finding]:
        if not (lacking := [t for t in targets if self._status(holder, t) == "none"]):
            return
        names, held = (
            listing(lacking, _SHOWN),
            listing(sorted(holder.code.counts), _SHOWN) or "nothing",
        )
        message = f"it has no {'code' if holder.is_library else 'files'} for {names}, only {held}"
        if not self.asked:
            message += ", though other code in the set is built for that"
        fix = f"Build it for {names}, add the wheel with its kernels, or drop the target."
        # CUDA packages often leave old GPUs out of one part on purpose, and test for them first.
        is_fault = holder.essential and (bool(self.asked) or holder.backend == "rocm")
        yield _finding("missing-target", error_if(is_fault), holder, message, fix)

    def _partial(self, holder: Holder, targets: list[Target]) -> Iterator[Finding]:
        if not self.asked and holder.is_library:
            targets = coverage.in_order((*targets, *coverage.usual_targets(holder.code)))
        general = coverage.general_fat_binaries(holder.code)
        for target in targets:
            if self._status(holder, target) != "partial":
                continue
            gaps = coverage.gaps(holder.code, target)
            held = listing(sorted(name for names in gaps for name in names), _SHOWN) or "nothing"
            message = (
                f"{sum(gaps.values())} of its {sum(general.values())} fat binaries "
                f"have no code for {target}, only {held}"
            )
            fix = f"Find the source files whose flags leave out {target}, and build them for it."
            is_fault = holder.backend == "rocm" or not _is_split_by_gpu(list(general))
            yield _finding("partial-target", error_if(is_fault), holder, message, fix)

    def _shadowed(self, holder: Holder) -> Iterator[Finding]:
        """The runtime prefers code that names a feature, however little it holds."""
        sizes, asked = holder.code.sizes, {str(target) for target in self.asked}
        for name in sizes if holder.is_library else ():
            processor = name.partition(":")[0]
            if name != processor and processor in sizes and name not in asked:
                message = (
                    f"its {name} code ({sizes[name]:,} bytes) is chosen over its {processor} "
                    f"code ({sizes[processor]:,} bytes) wherever both can run"
                )
                fix = f"Build for {processor} alone, or for both settings of the feature."
                yield _finding("unrequested-target", "warning", holder, message, fix)

    def _missing_ptx(self) -> Iterator[Finding]:
        for target in (t for t in self.asked if isinstance(t, Sm) and t.ptx):
            for holder in (holder for holder in self.own if holder.backend == "cuda"):
                ptx = (name for name in holder.code.counts if name.startswith("compute_"))
                if not any(map(target.runs, ptx)):
                    message = f"it has no PTX for {target.base}, so later GPUs cannot run it"
                    fix = f"Build it for {target}, or ask for {target.cubin}."
                    yield _finding("missing-target", "error", holder, message, fix)

    def _unrequested(self) -> Iterator[Finding]:
        unwanted: dict[WheelReport, list[tuple[Holder, str]]] = {}
        for holder in self.own:
            asked = [target for target in self.asked if target.backend == holder.backend]
            total = sum(holder.code.fat_binaries.values())
            for name, count in holder.code.counts.items() if asked else ():
                is_usual = 2 * count >= total and not coverage.is_special(name)
                if is_usual and not any(runs(target, name) for target in asked):
                    unwanted.setdefault(holder.wheel, []).append((holder, name))
        for found in unwanted.values():
            size = sum(holder.code.sizes[name] for holder, name in found)
            names = listing((name for _, name in found), _SHOWN)
            message = f"the wheel has {size:,} bytes of code for {names}, which nobody asked for"
            fix = "Build for the requested targets only, or add these to --targets."
            yield _finding("unrequested-target", "warning", found[0][0], message, fix)


def _is_split_by_gpu(lists: list[frozenset[str]]) -> bool:
    """Many kinds of source file, some with no target in common, are a design and not a slip."""
    pairs = combinations(lists[:_MAX_LISTS_COMPARED], 2)
    return len(lists) > 2 and any(one.isdisjoint(other) for one, other in pairs)


def _finding(code: Code, severity: Severity, holder: Holder, message: str, fix: str) -> Finding:
    return Finding(code, severity, holder.wheel.path.name, holder.file, message, fix)
