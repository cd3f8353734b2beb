"""A repair from start to end. Nothing in any wheel is run."""

import posixpath
from collections import ChainMap
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from prodwheels.archive import WheelReader, find_wheels, wheel_filename
from prodwheels.binary import CUDA_SECTION, HIP_SECTION
from prodwheels.errors import InputError
from prodwheels.linkage.runtimes import OPENMP, unique_runtime
from prodwheels.machine import usable_cores
from prodwheels.owned import temporary_folder
from prodwheels.patchelf import Edit
from prodwheels.repair import metadata
from prodwheels.repair.aliases import Aliases, plan_aliases
from prodwheels.repair.copies import find_copies, forwarder
from prodwheels.repair.graft import Grafter
from prodwheels.repair.hooks import HookPlanner, Hooks
from prodwheels.repair.model import RepairOptions, RepairResult
from prodwheels.repair.pins import pins_for
from prodwheels.repair.preload import Preloading, plan_preloading
from prodwheels.repair.providers import Provider, Providers
from prodwheels.repair.resolve import Resolution, Resolver
from prodwheels.repair.rewrite import write_wheel
from prodwheels.repair.scripts import move_scripts
from prodwheels.repair.search_paths import plan_edits
from prodwheels.repair.selection import select_providers
from prodwheels.repair.unpack import WheelBinary, unpack_binaries
from prodwheels.scan import Binary, installed_path
from prodwheels.wheelset.requirements import dependencies_of
from prodwheels.wheelset.shim import read_shim, shim_files, shim_package

_MAX_THREADS = 16


def repair_wheel(
    wheel: Path,
    providers: Sequence[Path],
    output_dir: Path,
    options: RepairOptions = RepairOptions(),  # noqa: B008 (it is frozen)
    status: Callable[[str], None] = lambda message: None,
) -> RepairResult:
    """Give a wheel its preload shim, search paths, pins and platform tag.

    `providers` are wheels, or folders of them, that will be installed beside `wheel`.
    """
    with ExitStack() as stack:
        reader = stack.enter_context(WheelReader(wheel))
        others = (path for path in find_wheels(providers) if path.resolve() != wheel.resolve())
        given = [Provider(stack.enter_context(WheelReader(path))) for path in others]
        scratch = stack.enter_context(temporary_folder())
        pool = ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS))
        stack.callback(pool.shutdown, cancel_futures=True)
        return _Repair(reader, options, status).run(given, output_dir, scratch, pool)


class _Repair:
    def __init__(
        self, reader: WheelReader, options: RepairOptions, status: Callable[[str], None]
    ) -> None:
        self._reader, self._options, self._status = reader, options, status
        self._version = metadata.new_version(reader.version, options.local_version)
        self._shim = shim_package(reader.name)
        self._earlier_shim = read_shim(reader)
        self._earlier_pins = self._earlier_shim.pins if self._earlier_shim else ()
        self._as_declared = metadata.as_declared(reader, self._earlier_pins)
        self._written: dict[str, bytes] = {}
        self._warnings: list[str] = []

    def run(
        self, given: Sequence[Provider], output_dir: Path, scratch: Path, pool: Executor
    ) -> RepairResult:
        reader, options = self._reader, self._options
        self._status(f"reading {reader.path.name}")
        binaries = unpack_binaries(reader, scratch / "wheel", pool)
        # An earlier repair's aliases give way to the new ones, as its shim does.
        stale = {own.member for own in binaries if own.member.startswith(f"{self._shim}/")}
        binaries = [own for own in binaries if own.member not in stale]
        programs = {own.member for own in binaries if own.elf.is_program(own.name)}
        copies = find_copies(reader, binaries)
        self._written |= {copy.member: forwarder(copy, real) for copy, real in copies.items()}
        binaries, launchers = move_scripts(reader.name, binaries, options)
        self._written |= launchers

        selected = select_providers(self._as_declared, binaries, given)
        providers = Providers(selected, binaries, scratch, pool)
        grafter = Grafter(reader.name, options.graft_from, scratch / "grafts")
        folders = _one_file_a_folder(reader, selected)
        resolution = Resolver(binaries, copies, folders, providers, grafter, options).resolve()
        used = list(dict.fromkeys(library.provider for library in resolution.provided))
        self._report_grafts(grafter)
        self._report_renamed_openmp(binaries)

        wanted = sorted({*pins_for(used, selected, resolution.own), *options.pins})
        pins, warnings = metadata.merge_pins(wanted, dependencies_of(self._as_declared))
        self._warnings += warnings
        preloading = plan_preloading(reader.name, resolution, folders, options)
        preloaded = {row.soname for row in preloading.shim.libraries}
        aliases = plan_aliases(reader.name, resolution.aliases, resolution.needs, preloaded)
        preloading = self._add_aliases(preloading, aliases)
        hooks = self._add_shim(preloading, resolution, used, pins)
        standalone = [own for own in resolution.own if own.elf.kind == "executable"]
        standalone += [*hooks.uncovered, *preloading.unserved]
        edits = self._plan_edits(resolution, grafter, standalone, folders)
        target, platform = self._add_metadata(resolution, aliases.machine, pins, output_dir)

        warnings = list(dict.fromkeys(self._warnings))
        for warning in warnings:
            self._status(f"warning: {warning}")
        self._status(f"writing {target.name}")
        dropped = stale - aliases.files.keys()
        write_wheel(reader, target, self._written, edits, programs, dropped, self._status)
        return RepairResult(
            wheel=target,
            platform_tag=platform,
            preloaded=tuple(row.soname for row in preloading.shim.libraries if hooks.files),
            pins=tuple(pins),
            grafted={own.member: source for own, source in grafter.sources.items()},
            edited=tuple(own.member for own in edits if own not in grafter.sources),
            forwarders=tuple(copy.member for copy in copies),
            hooked=tuple(hooks.files),
            warnings=tuple(warnings),
        )

    def _report_grafts(self, grafter: Grafter) -> None:
        for own, source in grafter.sources.items():
            self._status(f"grafting {source}")
            has_kernels = own.elf.section(HIP_SECTION) or own.elf.section(CUDA_SECTION)
            if has_kernels or Binary(own.path, 0, own.elf).backends:
                self._warnings.append(
                    f"no provider has the GPU library {own.name}, so a private copy of {source} "
                    "was grafted, without any data files; give its wheel with --with instead"
                )

    def _report_renamed_openmp(self, binaries: Sequence[WheelBinary]) -> None:
        for own in binaries:
            runtime = unique_runtime(own.name)
            if runtime in OPENMP and own.name.startswith(f"lib{runtime}-"):
                self._warnings.append(
                    f"{own.member} is an OpenMP runtime that was renamed, so it starts beside any "
                    "other copy and may run on one core; repair the wheel as it was built instead"
                )

    def _add_aliases(self, preloading: Preloading, aliases: Aliases) -> Preloading:
        self._written |= aliases.files
        self._warnings += aliases.warnings
        rows = (*preloading.shim.libraries, *aliases.rows)
        return replace(preloading, shim=replace(preloading.shim, libraries=rows))

    def _add_shim(
        self, preloading: Preloading, resolution: Resolution, used: list[Provider], pins: list[str]
    ) -> Hooks:
        shim, hooks = preloading.shim, Hooks(uncovered=preloading.clients)
        if shim.libraries or shim.imports:
            shared_files = ChainMap(*(provider.files for provider in used))
            for_rocm = any(provider.is_rocm_sdk for provider in used)
            needed = {need for needs in resolution.needs.values() for need in needs.values()}
            planner = HookPlanner(self._reader, self._shim, shared_files, for_rocm)
            hooks = planner.plan(preloading.clients, needed)
        # An earlier repair's hooks stay, so its shim must too.
        if hooks.files or self._earlier_shim:
            self._written |= hooks.files | shim_files(self._shim, replace(shim, pins=tuple(pins)))
        self._warnings += hooks.warnings
        self._warnings += [
            f"{name} is not preloaded: on some machines it would not find {missing}"
            for name, missing in preloading.left_out.items()
        ]
        return hooks

    def _plan_edits(
        self,
        resolution: Resolution,
        grafter: Grafter,
        standalone: list[WheelBinary],
        folders: list[str],
    ) -> dict[WheelBinary, Edit]:
        edits, unserved = plan_edits(resolution, grafter.sources, standalone, folders)
        self._warnings += [
            f"{link.needed_by.path} finds {link.name} only if that is loaded already"
            for link in unserved
        ]
        moved = (own for own in resolution.own if own.member not in self._reader)
        return dict.fromkeys(moved, Edit()) | edits

    def _add_metadata(
        self, resolution: Resolution, alias_machine: str, pins: list[str], output_dir: Path
    ) -> tuple[Path, str]:
        """The repaired wheel's path and platform tag."""
        reader, tags = self._reader, sorted(map(str, self._reader.tags))
        wheel_file, metadata_file = (f"{reader.dist_info}/{name}" for name in ("WHEEL", "METADATA"))
        wheel_text = reader.read(wheel_file)
        if resolution.own or alias_machine:
            platform, warnings = metadata.true_platform(resolution, alias_machine)
            self._warnings += warnings
            tags = sorted({f"{tag.interpreter}-{tag.abi}-{platform}" for tag in reader.tags})
            self._written[wheel_file] = metadata.rewrite_wheel_file(wheel_text, tags)
        self._written[metadata_file] = metadata.rewrite_metadata(
            reader.read(metadata_file), self._version, pins, self._earlier_pins
        )
        build = "".join(reader.path.name.split("-")[2:-3])
        name = wheel_filename(reader.name, str(self._version), tags, build)
        if output_dir.exists() and not output_dir.is_dir():
            raise InputError(f"{output_dir} is not a folder", "Choose another --output-dir.")
        return output_dir / name, name.removesuffix(".whl").rpartition("-")[2]


def _one_file_a_folder(reader: WheelReader, providers: Sequence[Provider]) -> list[str]:
    """One path in each folder, which tells the loader's model that the folder exists."""
    paths = [installed_path(member.name) for member in reader.members]
    paths += [path for provider in providers for path in provider.files]
    return list({posixpath.dirname(path): path for path in paths}.values())
