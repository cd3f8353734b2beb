"""Which files of a wheel are rewritten, removed or left alone, and which code stays in them."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from prodwheels.archive import DamagedArchive, Member, WheelReader
from prodwheels.archive.audit import NO_HASH
from prodwheels.binary.fat_code import Keep
from prodwheels.binary.fatbin import CUDA_RELOCATABLE_SECTION, CUDA_RESOURCE_SECTION, UNKNOWN_KIND
from prodwheels.binary.kernel_data import data_targets, is_essential_data, kernel_data_name
from prodwheels.binary.trim import CODE_SECTIONS
from prodwheels.gpus.picking import picked, stands_for
from prodwheels.scan import Binary, GpuCode, WheelReport
from prodwheels.scan.search import find_all
from prodwheels.targets import Backend, Target
from prodwheels.thin.checksums import checksum_files
from prodwheels.thin.model import LeftAlone
from prodwheels.vendors import vendor, vendor_of_code

_IF_PUBLISHED_SO = (
    "Download the wheel again. If it is published like this and you trust it, unzip it and run "
    "`prodwheels pack` first."
)


@dataclass
class Selection:
    rewrite: dict[str, Keep] = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)
    left_alone: list[LeftAlone] = field(default_factory=list)
    backends: set[Backend] = field(default_factory=set)  # Whose code goes.


def select(report: WheelReport, reader: WheelReader, targets: Sequence[Target]) -> Selection:
    selector = _Selector([gpu for target in targets for gpu in stands_for(target)])
    unread = {one.path: one.message for one in report.unread}
    for binary in report.binaries:
        if binary.path not in unread:
            selector.add_library(binary)
    for data in report.kernel_data:
        if data.loose:
            selector.leave(data.path, data.code, "its package picks these files of code by name")
        elif data.kpack and not data_targets(data.path):
            selector.leave(data.path, data.code, "it is a kpack archive for several GPUs")
        elif data.path in reader and not data.kpack:
            selector.add_code(data.path, data.code)
    selection = selector.selection
    for member in report.members:
        selector.add_named_file(member.name)
        if member.name.endswith((".a", ".o")) and find_all(reader.chunks(member), CODE_SECTIONS):
            reason = "it is not linked yet, and its GPU code is for a linker to choose from"
            selection.left_alone.append(LeftAlone(member.name, reason))
    for path in _last_of_their_folders(report.members, set(selection.remove)):
        selection.remove.remove(path)
        reason = "with no kernel file at all, its library would count as broken"
        selection.left_alone.append(LeftAlone(path, reason))
    for problem in report.problems:
        is_unhashed = problem.message == NO_HASH and not reader.record[problem.member].hash
        # Its new line in RECORD would hide that it is not the file that was packed.
        if problem.member in selection.rewrite and not is_unhashed:
            raise DamagedArchive(report.path, problem, _IF_PUBLISHED_SO)
    for path, holder in checksum_files(reader, list(selection.rewrite)).items():
        del selection.rewrite[path]
        selection.left_alone.append(LeftAlone(path, f"{holder} has a checksum or signature of it"))
    selection.left_alone += (LeftAlone(path, message) for path, message in unread.items())
    return selection


def codes_in(report: WheelReport) -> Iterator[str]:
    """The name of each kind of GPU code that a wheel has, anywhere."""
    for binary in report.binaries:
        yield from (*binary.code.counts, *binary.embedded_code.counts)
    for data in report.kernel_data:
        yield from data.code.counts


def _last_of_their_folders(members: Iterable[Member], removed: set[str]) -> Iterator[str]:
    """The smallest file of each folder of essential kernel data that would be left empty."""
    folders: dict[str, list[Member]] = {}
    for member in members:
        if is_essential_data(member.name) and (name := kernel_data_name(member.name)):
            folders.setdefault(name.folder, []).append(member)
    for files in folders.values():
        if removed.issuperset(file.name for file in files):
            yield min(files, key=lambda file: file.size).name


class _Selector:
    def __init__(self, gpus: Sequence[Target]) -> None:
        self._gpus = gpus
        self._foreign_folders: set[str] = set()
        self.selection = Selection()

    def add_library(self, binary: Binary) -> None:
        reason = "it has GPU code among its data, which it hands to the driver itself"
        if binary.elf.section(CUDA_RESOURCE_SECTION):  # A scan does not list what is in it.
            self.selection.left_alone.append(LeftAlone(binary.path, reason))
        else:
            self.leave(binary.path, binary.embedded_code, reason)
        if binary.code.counts and not binary.kpack:
            has_more = bool(binary.elf.section(CUDA_RELOCATABLE_SECTION))
            self.add_code(binary.path, binary.code, has_more)

    def add_code(self, path: str, code: GpuCode, has_more: bool = False) -> None:
        if not self._gpus_for(code.counts):
            self._leave_foreign(path, code.counts)
            return
        keep = self._keep(path)
        if has_more or any(len(keep(names)) < len(names) for names in code.fat_binaries):
            self.selection.rewrite[path] = keep
            self.selection.backends.update(gpu.backend for gpu in self._gpus_for(code.counts))
        if any(name.startswith(UNKNOWN_KIND) for name in code.counts):
            reason = "some of its fat binaries have entries of an unknown kind, and stay whole"
            self.selection.left_alone.append(LeftAlone(path, reason))

    def add_named_file(self, path: str) -> None:
        if not (names := data_targets(path)):
            return
        if not (gpus := self._gpus_for(names)):
            if (folder := posixpath.dirname(path)) not in self._foreign_folders:
                self._foreign_folders.add(folder)
                self._leave_foreign(folder, names)
        # A library has its own rules for choosing among them, so each is judged alone.
        elif not any(picked(gpu, [name]) for gpu in gpus for name in names):
            self.selection.remove.append(path)
            self.selection.backends.update(gpu.backend for gpu in gpus)

    def leave(self, path: str, code: GpuCode, reason: str) -> None:
        """Tell of code that cannot be rewritten, unless the targets run all of it anyway."""
        if not all(any(gpu.runs(name) for gpu in self._gpus) for name in code.counts):
            self.selection.left_alone.append(LeftAlone(path, reason))

    def _leave_foreign(self, path: str, codes: Iterable[str]) -> None:
        if owner := vendor_of_code(codes):
            reason = f"its code is for {owner.publisher}'s GPUs, and none of the targets is"
            self.selection.left_alone.append(LeftAlone(path, reason))

    def _gpus_for(self, codes: Iterable[str]) -> list[Target]:
        owner = vendor_of_code(codes)
        return [gpu for gpu in self._gpus if owner and gpu.backend == owner.name]

    def _keep(self, path: str) -> Keep:
        def keep(codes: Collection[str]) -> Collection[str]:
            if not (gpus := self._gpus_for(codes)):
                return codes
            kept = {code for gpu in gpus for code in picked(gpu, codes)}
            # NVIDIA says that a pruned cuBLAS needs every earlier minor version's cubins as well.
            if vendor(gpus[0].backend).is_own_library(posixpath.basename(path)):
                kept.update(code for code in codes if any(gpu.runs(code) for gpu in gpus))
            return kept

        return keep
