"""Whether everything in an install has code for the GPUs that it is asked for, or claims."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence

from prodwheels.check.demands import Demands
from prodwheels.check.imports import ImportSimulation
from prodwheels.check.model import Code, Coverage
from prodwheels.check.usage import unused_libraries
from prodwheels.parts import Part
from prodwheels.targets import Target
from prodwheels.vendors import vendor
from prodwheels.wheelset import coverage
from prodwheels.wheelset.contents import Binary, Contents, KernelData, WheelReport, installed_path
from prodwheels.wheelset.coverage import GpuCodeFile, Shortfall
from prodwheels.wheelset.findings import Finding, Severity, error_if, listing

_SHOWN = 12


def coverage_of(contents: Contents, targets: Sequence[Target]) -> list[Coverage]:
    """The table of target by file for one wheel or library, with no regard to any other."""
    wheel = contents.path.name if isinstance(contents, WheelReport) else ""
    files = [(b.path, b.code, True) for b in contents.binaries if b.code.fat_binaries]
    files += [(data.path, data.code, False) for data in contents.kernel_data]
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
        self.asked, self._demands = asked, demands
        self._wheel_of: dict[Binary | KernelData, WheelReport] = {
            source: wheel
            for wheel in install.wheels
            for source in wheel.binaries + wheel.kernel_data
        }
        self.files = coverage.gpu_code_files(
            {library.path: binary for library, binary in install.binary_of.items()},
            [(installed_path(d.path), d) for wheel in install.wheels for d in wheel.kernel_data],
            demands.parts,
        )
        self._unused = {install.binary_of[x] for x in unused_libraries(imports, demands.will_use)}
        self._own = [
            file
            for file in self.files
            if file.is_library and self._wheel_of[file.source] not in install.suppliers
        ]
        self.targets = list(asked) or _usual(self._own)

    def table(self) -> Iterator[Coverage]:
        columns = self.targets or _usual(self.files)
        for file in self.files:
            if covers := {str(t): file.cover(t) for t in columns if t.backend == file.backend}:
                yield Coverage(self._wheel_of[file.source].path.name, file.source.path, covers)

    def findings(self) -> Iterator[Finding]:
        absent: dict[Part, tuple[GpuCodeFile, list[Target]]] = {}
        for file in filter(self._is_used, self.files):
            shortfalls = self._shortfalls(file)
            for target, shortfall in shortfalls.items():
                for part in shortfall.parts:
                    absent.setdefault(part, (file, []))[1].append(target)
            lacking = [target for target, shortfall in shortfalls.items() if shortfall.everything]
            if file.lacks and (lacking or not file.part):
                message = f"no wheel in the set holds {file.lacks}"
                fix = "Add the device wheels, or the kernel files, for your targets to the set."
                yield self._finding("missing-target", "error", file, message, fix)
            elif not file.lacks:
                yield from self._missing(file, [t for t in lacking if t in self.targets])
                yield from self._partial(file, shortfalls)
                yield from self._shadowed(file)
        for part, (file, targets) in absent.items():
            message = part.absence(coverage.in_order(targets))
            yield self._finding("missing-part", "warning", file, message, part.remedy)
        yield from self._unused_files()
        yield from self._missing_ptx()
        yield from self._unrequested()

    def _is_used(self, file: GpuCodeFile) -> bool:
        libraries = [file.source] if file.is_library else file.readers
        return not libraries or not self._unused.issuperset(libraries)

    def _shortfalls(self, file: GpuCodeFile) -> dict[Target, Shortfall]:
        targets = [target for target in self.targets if target.backend == file.backend]
        if not self.asked and file.is_library and not file.part:
            targets = coverage.in_order((*targets, *coverage.usual_targets(file.code)))
        return {target: self._shortfall(file, target) for target in targets}

    def _shortfall(self, file: GpuCodeFile, target: Target) -> Shortfall:
        return coverage.shortfall(file, target, lambda part: self._demands.needs(part, target))

    def _missing(self, file: GpuCodeFile, lacking: list[Target]) -> Iterator[Finding]:
        if not lacking:
            return
        names, held = listing(lacking, _SHOWN), _held(file.code.counts)
        message = f"it has no {'code' if file.is_library else 'files'} for {names}, only {held}"
        if not self.asked:
            message += ", though other code in the set is built for that"
        fix = f"Build it for {names}, add the wheel with its kernels, or drop the target."
        is_by_design = not self.asked and vendor(file.backend).picks_kernels_at_run_time
        is_fault = not (file.only_speeds_up or is_by_design)
        yield self._finding("missing-target", error_if(is_fault), file, message, fix)

    def _partial(self, file: GpuCodeFile, shortfalls: dict[Target, Shortfall]) -> Iterator[Finding]:
        for target, shortfall in shortfalls.items():
            if gaps := shortfall.fat_binaries:
                total = coverage.general_fat_binaries(file.code).total()
                message = (
                    f"{gaps.total()} of its {total} fat binaries have no code for {target}, "
                    f"only {_held(name for names in gaps for name in names)}"
                )
                fix = (
                    f"Find the source files whose flags leave out {target}, and build them for it."
                )
                severity = error_if(coverage.gaps_are_faults(file))
                yield self._finding("partial-target", severity, file, message, fix)

    def _shadowed(self, file: GpuCodeFile) -> Iterator[Finding]:
        """Warn of code that names a feature, which the runtime prefers however little it holds."""
        sizes, asked = file.code.sizes, {str(target) for target in self.asked}
        for name in sizes if file.is_library else ():
            processor = name.partition(":")[0]
            if name != processor and processor in sizes and name not in asked:
                message = (
                    f"its {name} code ({sizes[name]:,} bytes) is chosen over its {processor} "
                    f"code ({sizes[processor]:,} bytes) wherever both can run"
                )
                fix = f"Build for {processor} alone, or for both settings of the feature."
                yield self._finding("unrequested-target", "warning", file, message, fix)

    def _unused_files(self) -> Iterator[Finding]:
        """Warn once for each list of targets that unused libraries lack."""
        lacking: dict[str, list[GpuCodeFile]] = {}
        for file in self.files:
            if not self._is_used(file) and not file.only_speeds_up:
                shortfalls = self._shortfalls(file).items()
                if targets := [t for t, found in shortfalls if any(found) and t in self.targets]:
                    lacking.setdefault(listing(targets, _SHOWN), []).append(file)
        for names, found in lacking.items():
            files = listing(map(_display_name, found), _SHOWN)
            message = f"kernels for {names} are missing from {files}, which nothing in the set uses"
            fix = "Nothing, unless other packages will use these wheels."
            yield self._finding("missing-target", "warning", found[0], message, fix)

    def _missing_ptx(self) -> Iterator[Finding]:
        for target in (target for target in self.asked if target.needs_ptx):
            for file in (f for f in self._own if f.backend == target.backend and not f.part):
                ptx = (name for name in file.code.counts if name.startswith("compute_"))
                if not coverage.serves(ptx, target):
                    message = f"it has no PTX for {target.base}, so later GPUs cannot run it"
                    fix = f"Build it for {target}, or ask for {target.names[-1]}."
                    yield self._finding("missing-target", "error", file, message, fix)

    def _unrequested(self) -> Iterator[Finding]:
        unwanted: dict[WheelReport, list[tuple[GpuCodeFile, str]]] = {}
        for file in self._own:
            asked = [target for target in self.asked if target.backend == file.backend]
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
        self, code: Code, severity: Severity, file: GpuCodeFile, message: str, fix: str
    ) -> Finding:
        wheel = self._wheel_of[file.source].path.name
        return Finding(code, severity, wheel, file.source.path, message, fix)


def _usual(files: Sequence[GpuCodeFile]) -> list[Target]:
    return coverage.in_order(t for file in files for t in coverage.usual_targets(file.code))


def _held(codes: Iterable[str]) -> str:
    return listing(sorted(codes), _SHOWN) or "nothing"


def _display_name(file: GpuCodeFile) -> str:
    path = file.source.path
    return posixpath.basename(path) if file.is_library else path.partition("/")[2]
