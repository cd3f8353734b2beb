"""Whether everything in an install has code for the GPUs that it is asked for, or claims."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from prodwheels.check import coverage
from prodwheels.check.coverage import Holder, runs
from prodwheels.check.demands import Demands
from prodwheels.check.imports import Rehearsal
from prodwheels.check.model import Code, Coverage, Finding, Severity, error_if, listing
from prodwheels.check.usage import unused_libraries
from prodwheels.parts import Part
from prodwheels.scan import WheelReport
from prodwheels.targets import Sm, Target

_MAX_LISTS_COMPARED = 256
_SHOWN = 12


class TargetCheck:
    """With no target asked for, the install answers for those its own packages were built for."""

    def __init__(self, rehearsal: Rehearsal, asked: Sequence[Target], demands: Demands) -> None:
        self.install = install = rehearsal.install
        self.asked, self._demands = asked, demands
        unused = unused_libraries(rehearsal, demands.will_use)
        self.holders = coverage.holders(install, demands.parts, unused)
        self._absent: dict[Part, tuple[Holder, list[Target]]] = {}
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
        for holder in (holder for holder in self.holders if holder.is_used):
            targets = self._targets_of(holder)
            # A library that came without its files fails even on the GPUs that it is made for.
            is_broken = holder.part and holder.part.needs_data and holder.lacks
            if part := holder.part:
                needed = [
                    target
                    for target in targets
                    if self._demands.needs(part, target)
                    or (is_broken and part.is_meant_for(target.base))
                ]
                self._note_absent(
                    part, holder, [t for t in self._lacking(holder) if t not in needed]
                )
                if not (targets := needed):
                    continue
            if holder.lacks:
                message = f"no wheel in the set holds {holder.lacks}"
                fix = "Add the device wheels, or the kernel files, for your targets to the set."
                yield _finding("missing-target", "error", holder, message, fix)
            else:
                yield from self._missing(holder, targets)
                yield from self._partial(holder, targets)
                yield from self._shadowed(holder)
        for part, (holder, targets) in self._absent.items():
            fix = f"Nothing, if that GPU can do without. Otherwise use a {part.name} built for it."
            message = part.absence(coverage.in_order(targets))
            yield _finding("missing-part", "warning", holder, message, fix)
        yield from self._unused()
        yield from self._missing_ptx()
        yield from self._unrequested()

    def _targets_of(self, holder: Holder) -> list[Target]:
        return [target for target in self.targets if target.backend == holder.backend]

    def _lacking(self, holder: Holder) -> list[Target]:
        targets = self._targets_of(holder)
        return [t for t in targets if holder.lacks or self._status(holder, t) != "full"]

    def _note_absent(self, part: Part, holder: Holder, targets: list[Target]) -> None:
        if targets:
            self._absent.setdefault(part, (holder, []))[1].extend(targets)

    def _unused(self) -> Iterator[Finding]:
        """One warning for each list of targets that unused libraries lack."""
        lacking: dict[str, list[Holder]] = {}
        for holder in (
            holder for holder in self.holders if not holder.is_used and holder.essential
        ):
            if targets := self._lacking(holder):
                lacking.setdefault(listing(targets, _SHOWN), []).append(holder)
        for names, found in lacking.items():
            files = listing((_display_name(holder) for holder in found), _SHOWN)
            message = f"kernels for {names} are missing from {files}, which nothing in the set uses"
            fix = "Nothing, unless other packages will use these wheels."
            yield _finding("missing-target", "warning", found[0], message, fix)

    def _essential_gaps(self, holder: Holder, target: Target) -> Counter[frozenset[str]]:
        """The fat binaries with nothing for a target, less those of optional parts."""
        gaps = Counter(coverage.gaps(holder.code, target))
        for (targets, part), count in holder.code.optional.items():
            if targets in gaps and not (part and self._demands.needs(part, target)):
                gaps[targets] -= count
                if part:
                    self._note_absent(part, holder, [target])
        return +gaps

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
        if not self.asked and holder.is_library and not holder.part:
            targets = coverage.in_order((*targets, *coverage.usual_targets(holder.code)))
        general = coverage.general_fat_binaries(holder.code)
        for target in targets:
            if self._status(holder, target) != "partial":
                continue
            if not (gaps := self._essential_gaps(holder, target)):
                continue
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
            for holder in (
                holder for holder in self.own if holder.backend == "cuda" and not holder.part
            ):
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


def _display_name(holder: Holder) -> str:
    return posixpath.basename(holder.file) if holder.is_library else holder.file.partition("/")[2]


def _finding(code: Code, severity: Severity, holder: Holder, message: str, fix: str) -> Finding:
    return Finding(code, severity, holder.wheel.path.name, holder.file, message, fix)
