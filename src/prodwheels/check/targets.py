"""Whether everything in an install has code for the GPUs that it is asked for, or claims."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

from prodwheels.check.claims import Claims, is_bundled
from prodwheels.check.demands import Demands
from prodwheels.check.imports import ImportSimulation
from prodwheels.check.model import Code, Coverage
from prodwheels.check.usage import unused_libraries
from prodwheels.gpus.picking import stands_for
from prodwheels.parts import Part
from prodwheels.targets import Target
from prodwheels.vendors import vendor
from prodwheels.wheelset import coverage
from prodwheels.wheelset.contents import Binary, Contents, KernelData, WheelReport, installed_path
from prodwheels.wheelset.coverage import GpuCodeFile, Shortfall
from prodwheels.wheelset.findings import Finding, Severity, error_if, listing
from prodwheels.wheelset.thinned import thinned_away, thinned_targets

_SHOWN = 12
_IF_CALLED = "if those kernels are called on that GPU"


def coverage_of(contents: Contents, targets: Sequence[Target]) -> list[Coverage]:
    """The table of target by file for one wheel or library, with no regard to any other."""
    wheel = contents.path.name if isinstance(contents, WheelReport) else ""
    files = []
    for binary in contents.binaries:
        if binary.embedded_code.runs and not binary.code.runs:
            files.append((binary.path, binary.embedded_code, False))
        elif binary.code.fat_binaries:
            files.append((binary.path, binary.code, True))
    files += [(data.path, data.code, False) for data in contents.kernel_data if data.code.counts]
    return [
        Coverage(wheel, path, {str(t): coverage.cover(code, t, path, is_library) for t in targets})
        for path, code, is_library in files
    ]


class TargetCheck:
    """Judges an install for the targets asked, or else those its own packages were built for."""

    def __init__(
        self, imports: ImportSimulation, asked: Sequence[Target], demands: Demands
    ) -> None:
        install = imports.install
        # A thinned wheel's name tells its GPUs. Its code does not: sm_89 mostly keeps sm_86's.
        own = (wheel.path.name for wheel in install.wheels if wheel not in install.against)
        asked = asked or thinned_targets(own)
        self.asked, self._demands, self._install = asked, demands, install
        self._wheel_of: dict[Binary | KernelData, WheelReport] = {
            source: wheel
            for wheel in install.wheels
            for source in wheel.binaries + wheel.kernel_data
        }
        files = coverage.gpu_code_files(
            {library.path: binary for library, binary in install.binary_of.items()},
            [(installed_path(d.path), d) for wheel in install.wheels for d in wheel.kernel_data],
            demands.parts,
        )
        self.files = [file for file in files if not self._is_internal(file)]
        self._unused = {install.binary_of[x] for x in unused_libraries(imports, demands.will_use)}
        self._own = [
            file
            for file in self.files
            if file.is_library
            and not file.on_demand
            and self._wheel_of[file.source] not in install.suppliers
        ]
        self._claims = Claims(imports, self.files, self._wheel_of)
        self.targets = list(asked) or self._claims.targets

    def table(self) -> Iterator[Coverage]:
        columns = self.targets or _usual(self.files)
        rows: dict[object, list[GpuCodeFile]] = {}  # A family of plug-ins is one row.
        for file in self.files:
            rows.setdefault(file.family or file.source, []).append(file)
        for first, *others in rows.values():
            covers = {
                str(target): next(f for f in (first, *others) if f.answers_for(target)).cover(
                    target
                )
                for target in columns
                if target.backend == first.backend
            }
            name = first.family.pattern if first.family and others else first.source.path
            if covers:
                yield Coverage(self._wheel_of[first.source].path.name, name, covers)

    def findings(self) -> Iterator[Finding]:
        absent: dict[Part, tuple[GpuCodeFile, list[Target]]] = {}
        for file in filter(self._is_used, self.files):
            shortfalls = self._shortfalls(file)
            for target, shortfall in shortfalls.items():
                for part in shortfall.parts:
                    absent.setdefault(part, (file, []))[1].append(target)
            lacking = [target for target, shortfall in shortfalls.items() if shortfall.everything]
            if file.lacks and (lacking or not (file.part or file.family)):
                message = f"no wheel in the set holds {file.lacks}"
                fix = "Add the device wheels, or the kernel files, for your targets to the set."
                yield self._finding("missing-target", "error", file, message, fix)
            elif not file.lacks:
                yield from self._missing(file, lacking)
                yield from self._partial(file, shortfalls)
                yield from self._shadowed(file)
        for part, (file, targets) in absent.items():
            message = part.absence(coverage.in_order(targets))
            yield self._finding("missing-part", "warning", file, message, part.remedy)
        yield from self._thinned_for_others()
        yield from self._narrower_packages()
        yield from self._unused_files()
        yield from self._missing_ptx()
        yield from self._unrequested()

    def _is_internal(self, file: GpuCodeFile) -> bool:
        """Whether it is a runtime's or a tool's embedded helpers, which prove no package's GPUs."""
        if not (file.is_library and file.on_demand):
            return False
        wheel = self._wheel_of[file.source]
        is_foreign = wheel in self._install.suppliers or is_bundled(file, wheel)
        return is_foreign and not vendor(file.backend).publishes(_display_name(file))

    def _is_used(self, file: GpuCodeFile) -> bool:
        libraries = [file.source] if file.is_library else file.readers
        return not libraries or not self._unused.issuperset(libraries)

    def _required_of(self, file: GpuCodeFile) -> list[Target]:
        if self.asked:
            return [target for target in self.asked if target.backend == file.backend]
        return (
            [] if self._claims.is_special(file) else coverage.in_order(self._claims.binding(file))
        )

    def _shortfalls(self, file: GpuCodeFile) -> dict[Target, Shortfall]:
        targets = self._required_of(file)
        if not self.asked and file.is_library and not (file.part or file.on_demand):
            targets = coverage.in_order((*targets, *coverage.usual_targets(file.code)))
        return {target: self._shortfall(file, target) for target in targets}

    def _shortfall(self, file: GpuCodeFile, target: Target) -> Shortfall:
        return coverage.shortfall(file, target, lambda part: self._demands.needs(part, target))

    def _condition(self, file: GpuCodeFile, target: Target) -> str:
        """When a file's lack of a target matters; empty if the GPU plainly does not work."""
        if any(not any(self._shortfall(one, target)) for one in self._claims.alternatives(file)):
            return "if this build is the one that its package picks"
        if file.on_demand:
            others = [other for other in self.files if other.backend == file.backend]
            is_all = all(o.on_demand and o.cover(target).status == "none" for o in others)
            return "" if is_all and self.asked else "if the package loads these kernels on that GPU"
        if file.only_speeds_up:
            return "for speed"
        if self._claims.is_special(file):
            return "only for the extra kernels that it adds"
        if not self.asked and self._claims.is_optional(file):
            return "once something loads this file"
        if not self.asked and self._claims.awaits_device_wheel(file, target):
            return "if the set is meant for a GPU whose device wheel is not in it"
        return ""

    def _missing(self, file: GpuCodeFile, lacking: list[Target]) -> Iterator[Finding]:
        required = self._required_of(file)
        claimants = {} if self.asked else self._claims.binding(file)
        is_by_design = not self.asked and vendor(file.backend).picks_kernels_at_run_time
        alike: dict[tuple[str, str], list[Target]] = {}
        for target in lacking:
            when = self._condition(file, target) or (_IF_CALLED if is_by_design else "")
            obstacle = file.obstacle(target)
            if obstacle and (target in required or file.stubs):
                message, severity = obstacle.reason + _it_matters(when), error_if(not when)
                yield self._finding("missing-target", severity, file, message, obstacle.fix)
            elif target in required:
                claimant = claimants[target].name if claimants else ""
                alike.setdefault((when, claimant), []).append(target)
        for (when, claimant), targets in alike.items():
            names, held = listing(targets, _SHOWN), _held(file.code.counts)
            kind = "code" if file.is_library or file.on_demand else "files"
            why = (
                f", though other code in {claimant} is built for that" if claimant else ""
            ) + _it_matters(when)
            message = f"it has no {kind} for {names}, only {held}{why}"
            fix = f"Build it for {names}, add the wheel with its kernels, or drop the target."
            cause = f"{names} will find no {kind} here{why}"
            yield self._finding("missing-target", error_if(not when), file, message, fix, cause)

    def _partial(self, file: GpuCodeFile, shortfalls: dict[Target, Shortfall]) -> Iterator[Finding]:
        is_strict = self._install.strict
        may_pick = not (self.asked or is_strict) and vendor(file.backend).picks_kernels_at_run_time
        # Each error is told alone, and the warnings that matter in the same case together.
        groups: dict[tuple[str, Target | None], list[Target]] = {}
        for target in (target for target in shortfalls if shortfalls[target].fat_binaries):
            is_slip = coverage.gaps_are_faults(file, None if is_strict else target) and not may_pick
            when = self._condition(file, target) or ("" if is_slip else _IF_CALLED)
            groups.setdefault((when, None if when else target), []).append(target)
        for (when, _), targets in groups.items():
            gaps = reduce(or_, (shortfalls[target].fat_binaries for target in targets))
            names, total = (
                listing(targets, _SHOWN),
                coverage.general_fat_binaries(file.code).total(),
            )
            held = _held(code for codes in gaps for code in codes)
            lacked = f"{names}, only {held}" if len(targets) == 1 else f"some of {names}"
            message = f"{gaps.total()} of its {total} fat binaries have no code for {lacked}"
            message += _it_matters(when)
            fix = f"Find the source files whose flags leave out {names}, and build them for it."
            cause = f"{names} will find no code in some fat binaries{_it_matters(when)}"
            yield self._finding("partial-target", error_if(not when), file, message, fix, cause)

    def _thinned_for_others(self) -> Iterator[Finding]:
        for name in (wheel.path.name for wheel in self._install.wheels):
            if gone := listing(thinned_away(name, self.asked), _SHOWN):
                message = f"it was thinned for {listing(thinned_targets([name]))}, not for {gone}"
                fix = f"Thin the whole wheel for {gone} too."
                yield Finding("missing-target", "error", name, "", message, fix)

    def _narrower_packages(self) -> Iterator[Finding]:
        for file, targets, host in () if self.asked else self._claims.narrower_packages():
            names = listing(targets, _SHOWN)
            message = f"{names} can run {host.name}, but none of this wheel's kernels"
            fix = f"Build it for {names} too, if it is to be used there."
            yield self._finding("missing-target", "warning", file, message, fix)

    def _shadowed(self, file: GpuCodeFile) -> Iterator[Finding]:
        """Warn of code that names a feature, which the runtime prefers however little it holds."""
        sizes, asked = file.code.sizes, {str(target) for target in self.asked}
        for name, archive in file.stubs.items():
            if not any(target.serves(name) for target in self._shortfalls(file)):
                message = f"{name} takes its kernels from {archive}, which lacks this library's"
                fix = "Nothing, unless a GPU runs in that mode. Then build every library for it."
                yield self._finding("missing-target", "warning", file, message, fix)
        for name in sizes if file.is_library and not file.on_demand else ():
            processor = name.partition(":")[0]
            if name != processor and processor in sizes and name not in (*asked, *file.stubs):
                message = (
                    f"its {name} code ({sizes[name]:,} bytes) is chosen over its {processor} "
                    f"code ({sizes[processor]:,} bytes) wherever both can run"
                )
                fix = f"Build for {processor} alone, or for both settings of the feature."
                cause = f"{name} code is chosen over {processor} code wherever both can run"
                yield self._finding("unrequested-target", "warning", file, message, fix, cause)

    def _unused_files(self) -> Iterator[Finding]:
        """Warn once for each list of targets that unused libraries lack."""
        lacking: dict[str, list[GpuCodeFile]] = {}
        for file in self.files:
            required = [] if self._is_used(file) or file.only_speeds_up else self._required_of(file)
            if targets := [target for target in required if any(self._shortfall(file, target))]:
                lacking.setdefault(listing(targets, _SHOWN), []).append(file)
        for names, found in lacking.items():
            files = listing(map(_display_name, found), _SHOWN)
            message = f"kernels for {names} are missing from {files}, which nothing in the set uses"
            fix = "Nothing, unless other packages will use these wheels."
            yield self._finding("missing-target", "warning", found[0], message, fix)

    def _missing_ptx(self) -> Iterator[Finding]:
        for target in (target for target in self.asked if target.needs_ptx):
            for file in (f for f in self._own if f.backend == target.backend and not f.part):
                if file.answers_for(target) and not coverage.serves(_ptx(file), target):
                    message = (
                        f"it has no PTX for {target.base}, so later GPUs need code of their own"
                    )
                    fix = f"Build it for {target}, or ask for {target.names[-1]}."
                    others = (name for one in self._claims.alternatives(file) for name in _ptx(one))
                    is_spare = self._claims.is_special(file) or coverage.serves(others, target)
                    yield self._finding(
                        "missing-target", error_if(not is_spare), file, message, fix
                    )

    def _unrequested(self) -> Iterator[Finding]:
        unwanted: dict[WheelReport, list[tuple[GpuCodeFile, str]]] = {}
        for file in self._own:
            ours = (target for target in self.asked if target.backend == file.backend)
            asked = [gpu for target in ours for gpu in (target, *stands_for(target))]
            total = sum(file.code.fat_binaries.values())
            for name, count in file.code.counts.items() if asked else ():
                is_usual = 2 * count >= total and not coverage.is_special(name)
                if is_usual and not any(target.serves(name) for target in asked):
                    unwanted.setdefault(self._wheel_of[file.source], []).append((file, name))
        for found in unwanted.values():
            size = sum(file.code.sizes[name] for file, name in found)
            names = listing((name for _, name in found), _SHOWN)
            message = f"the wheel has {size:,} bytes of code for {names}, which nobody asked for"
            fix = "Build for the requested targets only, or add these to --targets."
            yield self._finding("unrequested-target", "warning", found[0][0], message, fix)

    def _finding(
        self,
        code: Code,
        severity: Severity,
        file: GpuCodeFile,
        message: str,
        fix: str,
        cause: str = "",
    ) -> Finding:
        wheel = self._wheel_of[file.source].path.name
        return Finding(code, severity, wheel, file.source.path, message, fix, cause)


def _usual(files: Sequence[GpuCodeFile]) -> list[Target]:
    """The GPUs that these were built for. On-demand code counts only if there is no other."""
    usual = [t for file in files if not file.on_demand for t in coverage.usual_targets(file.code)]
    named = (name for file in files if file.on_demand for name in file.code.counts)
    return coverage.in_order(usual) or coverage.named_targets(named)


def _ptx(file: GpuCodeFile) -> list[str]:
    return [name for name in file.code.counts if name.startswith("compute_")]


def _it_matters(when: str) -> str:
    return f"; that matters {when}" if when else ""


def _held(codes: Iterable[str]) -> str:
    return listing(sorted(codes), _SHOWN) or "nothing"


def _display_name(file: GpuCodeFile) -> str:
    path = file.source.path
    return posixpath.basename(path) if file.is_library else path.partition("/")[2]
