"""Which GPUs an install claims when none is asked for, and which files must serve them."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from prodwheels.binary import FormatError
from prodwheels.check.devices import is_device_wheel
from prodwheels.check.imports import ImportSimulation
from prodwheels.check.modules import module_name
from prodwheels.linkage import Library, dependencies_first
from prodwheels.targets import Target
from prodwheels.vendors import vendor, vendor_of_runtime_wheel
from prodwheels.wheelset import coverage
from prodwheels.wheelset.contents import Binary, KernelData, WheelReport
from prodwheels.wheelset.coverage import GpuCodeFile

_GRAFTED = re.compile(r"^[^/]*\.libs/|[-.][0-9a-f]{8}\.so[^/]*$")


class Claims:
    """A package claims the GPUs that its own kernels were built for.

    That binds its other files and the wheels that supply it, but no other package. With `strict`,
    whatever any package holds binds the whole install.
    """

    def __init__(
        self,
        imports: ImportSimulation,
        files: Sequence[GpuCodeFile],
        wheel_of: Mapping[Binary | KernelData, WheelReport],
    ) -> None:
        self._imports, self._install, self._wheel_of = imports, imports.install, wheel_of
        self._libraries = [file for file in files if file.is_library and not file.on_demand]
        self._alternatives = {} if self._install.strict else _alternatives(self._libraries)
        own = [f for f in self._libraries if wheel_of[f.source] not in self._install.suppliers]
        if self._install.strict:
            self._by_wheel = {w: _union(files) for w, files in self._of_each_wheel(own).items()}
        else:
            self._by_wheel = self._packages_claims(own) or self._sdks_claims(own)
        self.targets = coverage.in_order(t for claimed in self._by_wheel.values() for t in claimed)

    def binding(self, file: GpuCodeFile) -> dict[Target, WheelReport]:
        """The targets that a file must serve, each with a wheel that claims it."""
        sources = file.family.members if file.family else [file.source]
        wheels = {self._wheel_of[source] for source in (*sources, *file.readers)}
        return {
            target: claimant
            for claimant, claimed in self._by_wheel.items()
            if self._install.strict or not wheels.isdisjoint(self._bound[claimant])
            for target in claimed
            if target.backend == file.backend
        }

    def alternatives(self, file: GpuCodeFile) -> Sequence[GpuCodeFile]:
        """The other builds of a library, of which its package loads one."""
        return [other for other in self._alternatives.get(file.source, ()) if other is not file]

    def is_optional(self, file: GpuCodeFile) -> bool:
        """Whether its package works without it, and has kernels in files that it does need."""
        if self._install.strict or not file.is_library or file.source in self._needed:
            return False
        wheel = self._wheel_of[file.source]
        needed = (other for other in self._beside(file) if other.source in self._needed)
        return wheel not in self._install.suppliers and not file.family and any(needed)

    def is_special(self, file: GpuCodeFile) -> bool:
        """Whether it adds kernels for a few GPUs to a wheel that has general ones elsewhere."""
        if self._install.strict or not file.is_library or _is_general(file):
            return False
        return any(map(_is_general, self._beside(file)))

    def awaits_device_wheel(self, file: GpuCodeFile, target: Target) -> bool:
        """Whether a supplier's kernels come in a wheel for each GPU, and the set has others'."""
        install, source = self._install, file.source
        hosts = {self._wheel_of[one] for one in (source, *file.readers)}
        if install.strict or (isinstance(source, Binary) and not source.kpack):
            return False
        devices = [wheel for wheel in install.wheels if is_device_wheel(install, wheel)]
        codes = [code for wheel in devices for d in wheel.kernel_data for code in d.code.counts]
        is_supplied = hosts.isdisjoint(self._by_wheel)
        return is_supplied and bool(codes) and not coverage.serves(codes, target)

    def narrower_packages(self) -> Iterable[tuple[GpuCodeFile, list[Target], WheelReport]]:
        """Each package that has no kernels for GPUs of a package that it requires, by one file."""
        install = self._install
        for wheel, files in self._of_each_wheel(self._libraries).items():
            required = (install.named.get(n.name) for n in install.needs[wheel] if "" in n.under)
            for host in required if wheel in self._by_wheel and not install.strict else ():
                lacking = [
                    target
                    for target in (self._by_wheel.get(host, ()) if host else ())
                    if (covers := [f.cover(target) for f in files if f.backend == target.backend])
                    and all(cover.status == "none" for cover in covers)
                ]
                if host and lacking:
                    yield next(f for f in files if f.backend == lacking[0].backend), lacking, host

    def _packages_claims(self, own: Sequence[GpuCodeFile]) -> dict[WheelReport, list[Target]]:
        claimants = [
            file
            for file in own
            if not (is_bundled(file, self._wheel_of[file.source]) or file.part)
            and not (self.is_special(file) or self.is_optional(file))
        ]
        return {
            wheel: coverage.in_order(target for file in files for target in self._sure(file))
            for wheel, files in self._of_each_wheel(claimants).items()
        }

    def _sure(self, file: GpuCodeFile) -> list[Target]:
        """The GPUs that a library has code for, whichever of its alternatives is loaded."""
        others = self.alternatives(file)
        usual = coverage.usual_targets(file.code)
        return [t for t in usual if all(other.cover(t).status != "none" for other in others)]

    def _sdks_claims(self, own: Sequence[GpuCodeFile]) -> dict[WheelReport, list[Target]]:
        """The GPUs that a set with no package claims.

        With no package, the libraries are the product: it is for the GPUs that half have.
        """
        claims = {}
        for wheel, files in self._of_each_wheel(own).items():
            # Neither an optional part nor one plug-in is meant for all that the wheel serves.
            voters = [file for file in files if not (file.part or file.family)] or files
            votes = Counter(t for file in voters for t in coverage.usual_targets(file.code))
            claims[wheel] = coverage.in_order(t for t, n in votes.items() if 2 * n >= len(voters))
        return claims

    @cached_property
    def _bound(self) -> dict[WheelReport, set[WheelReport]]:
        """Each claimant, what it requires or links, and the device wheels of all those."""
        install = self._install
        folders = {w: {path.partition("/")[0] for path in install.paths[w]} for w in install.wheels}

        def suppliers(wheel: WheelReport) -> list[WheelReport]:
            needed = {name for library in install.libraries[wheel] for name in library.elf.needed}
            own = {library.name for library in install.libraries[wheel]}
            linked = (lib for name in needed - own for lib in install.providers.get(name, ()))
            found = {install.named.get(need.name) for need in install.needs[wheel]}
            found |= {install.wheel_of[library] for library in linked}
            found |= {w for w in install.wheels if w.kernel_data and folders[w] & folders[wheel]}
            return [w for w in install.wheels if w in found and w not in self._by_wheel]

        return {wheel: set(dependencies_first([wheel], suppliers)) for wheel in self._by_wheel}

    @cached_property
    def _needed(self) -> set[Binary]:
        """The libraries with kernels that an import loads, unless the package guards that."""
        install, needed = self._install, set[Binary]()
        with_kernels = {file.source for file in self._libraries}
        for use in (use for use in self._imports.uses if use.role == "import"):
            loaded = {install.binary_of[library] for library in use.load.scope} & with_kernels
            if loaded - needed and not self._is_guarded(use.library):
                needed |= loaded
        return needed

    def _is_guarded(self, library: Library) -> bool:
        package = self._imports.packages[self._install.wheel_of[library]]
        return library in self._install.extensions and package.is_optional(
            module_name(library.path)
        )

    def _beside(self, file: GpuCodeFile) -> Iterable[GpuCodeFile]:
        """The libraries for the same vendor that were built for its wheel."""
        built = self._built_for.get(self._wheel_of[file.source], ())
        return (other for other in built if other.backend == file.backend)

    @cached_property
    def _built_for(self) -> dict[WheelReport, list[GpuCodeFile]]:
        wheel_of = self._wheel_of
        return self._of_each_wheel(
            f for f in self._libraries if not is_bundled(f, wheel_of[f.source])
        )

    def _of_each_wheel(self, files: Iterable[GpuCodeFile]) -> dict[WheelReport, list[GpuCodeFile]]:
        grouped: dict[WheelReport, list[GpuCodeFile]] = {}
        for file in files:
            grouped.setdefault(self._wheel_of[file.source], []).append(file)
        return grouped


def is_bundled(file: GpuCodeFile, wheel: WheelReport) -> bool:
    """Whether a library is the vendor's or was grafted, and so was built for no one package."""
    is_vendors = vendor(file.backend).publishes(posixpath.basename(file.source.path))
    return bool(
        is_vendors or _GRAFTED.search(file.source.path) or vendor_of_runtime_wheel(wheel.name)
    )


def _union(files: Iterable[GpuCodeFile]) -> list[Target]:
    return coverage.in_order(t for file in files for t in coverage.usual_targets(file.code))


def _is_general(file: GpuCodeFile) -> bool:
    return bool(file.lacks or coverage.general_fat_binaries(file.code))


def _alternatives(files: Sequence[GpuCodeFile]) -> dict[Binary | KernelData, list[GpuCodeFile]]:
    """Libraries whose paths differ only in a version, and which define the same functions."""
    alike: dict[tuple[str, str], list[GpuCodeFile]] = {}
    for file in (file for file in files if not file.family):
        alike.setdefault(
            (re.sub(r"\d+(?:[._]\d+)*", "", file.source.path), file.backend), []
        ).append(file)
    found: dict[Binary | KernelData, list[GpuCodeFile]] = {}
    for group in (group for group in alike.values() if len(group) > 1):
        exports = [_functions(file.source) for file in group]
        shared = set.intersection(*exports)
        if 2 * len(shared) >= min(map(len, exports)):
            found |= {file.source: group for file in group}
    return found


def _functions(source: Binary | KernelData) -> set[str]:
    with suppress(FormatError):
        if isinstance(source, Binary) and source.symbols:
            exported = source.symbols.exported()
            return {s.name for s in exported if s.binding == "global" and not s.is_data}
    return set()
