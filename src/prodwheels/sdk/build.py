"""A ROCm prefix as a set of wheels."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from prodwheels import resources
from prodwheels.environment.origins import conda_licence_folders
from prodwheels.errors import InputError
from prodwheels.files import sha256_file
from prodwheels.machine import usable_cores
from prodwheels.owned import OwnedFolder
from prodwheels.parts import Part
from prodwheels.sdk import gpu_code
from prodwheels.sdk.cmake_files import relocate_cmake
from prodwheels.sdk.compiler import relocate_compiler
from prodwheels.sdk.contents import Contents, choose_contents
from prodwheels.sdk.data_paths import find_data_paths, stage_locators
from prodwheels.sdk.dependencies import find_opens, resolve_needs
from prodwheels.sdk.gaps import gap_warnings
from prodwheels.sdk.gpu_code import Selection
from prodwheels.sdk.inventory import take_inventory
from prodwheels.sdk.kernel_files import require_compression, stage_kernel_files
from prodwheels.sdk.layout import lay_out
from prodwheels.sdk.licences import find_licences, own_licence
from prodwheels.sdk.prefix import Prefix
from prodwheels.sdk.script_paths import relocate_scripts
from prodwheels.sdk.staging import load_warnings, stage_binaries
from prodwheels.sdk.writing import platform_tag, write_wheel
from prodwheels.targets import Target
from prodwheels.wheelset.findings import listing


@dataclass(frozen=True)
class SdkResult:
    wheels: tuple[Path, ...]  # Each after those that it requires.
    version: str
    targets: tuple[str, ...]
    libraries: tuple[str, ...]  # Short names.
    warnings: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "wheels": [str(wheel) for wheel in self.wheels],
            "version": self.version,
            "targets": list(self.targets),
            "libraries": list(self.libraries),
            "warnings": list(self.warnings),
        }


def prefix_fingerprint(prefix: Path) -> str:
    """A digest that changes when the prefix's wheels would. It reads no library."""
    found = Prefix(prefix)
    # The package databases stand for the other libraries that ROCm's need.
    databases = (found.dpkg.root / "var/lib/dpkg/status", found.path / "conda-meta/history")
    files = (*found.files().values(), *databases, *conda_licence_folders(found.path))
    # A file's date can be kept when it is replaced. Its inode and change time cannot.
    stats = ((str(file), file.stat()) for file in files if os.path.exists(file))
    states = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in stats]
    return hashlib.sha256(ascii(states).encode()).hexdigest()


def build_sdk(
    prefix: Path,
    version: str,
    output_dir: Path,
    *,
    targets: Sequence[Target] = (),
    devel: bool = True,
    roots: Sequence[str] | None = None,
    compress: bool = False,
    status: Callable[[str], None] = lambda message: None,
    warn_of_gaps: bool = True,
    parts: Sequence[Part] | None = None,
) -> SdkResult:
    """Turn a ROCm prefix into wheels.

    `roots` are short names or SONAMEs: only those libraries and what they use are shipped.
    """
    sdk_version, source = _parsed(version), Prefix(prefix)
    if not source.shared and output_dir.resolve().is_relative_to(source.path):
        raise InputError(
            f"{output_dir} is inside the prefix, so the next SDK would ship these wheels",
            "Give --output-dir a folder outside it.",
        )
    selection, inventory = Selection.of(targets, compress), take_inventory(source)
    if compress:
        require_compression(inventory)
    resolve_needs(inventory, source)
    find_opens(inventory)
    contents = choose_contents(inventory, roots, devel)
    named = {data: gpu_code.data_target(data.path) for data in contents.data}
    contents.data = [data for data, code in named.items() if not code or selection.wants(code)]
    codes = {binary: gpu_code.code_targets(binary) for binary in contents.binaries}
    served = list(dict.fromkeys(target.processor for target in selection.targets))
    served = served or gpu_code.served_processors(
        [found for found in codes.values() if found], set(named.values())
    )
    relocate_compiler(contents, inventory)
    relocate_cmake(contents, inventory, source)
    relocate_scripts(contents, inventory)
    data_paths = find_data_paths(contents, source)
    warnings = list(contents.warnings)
    if warn_of_gaps:
        by_name = {binary.name: found for binary, found in codes.items()}
        by_path = {data.path: code for data, code in named.items()}
        warnings += gap_warnings(by_name, by_path, selection.targets, parts)
    warnings += [
        f"{binary.name} no longer asks for an executable stack, which glibc 2.41 would refuse"
        for binary in contents.binaries
        if binary.is_library and binary.elf.executable_stack
    ]
    foreign = {binary.source for binary in contents.binaries if binary.foreign}
    sources = [*(one.source for one in contents.binaries), *(one.source for one in contents.data)]
    all_licences, _ = find_licences(source, sources, foreign)
    wheel_version = _with_label(sdk_version, contents, all_licences, selection, devel)

    output = OwnedFolder(output_dir)
    with output.scratch() as scratch:
        site, made = scratch / "site", []
        locators = stage_locators(data_paths, contents, inventory, site, warnings.append)
        elves = [*(binary.elf for binary in contents.binaries), *locators]
        stage_binaries(contents, codes, selection, site, status)
        stage_kernel_files(contents, selection, site)
        warnings += load_warnings(contents, source, site, scratch)
        versions = (str(sdk_version), wheel_version)
        for wheel in lay_out(contents, inventory, site, versions, served, devel):
            status(f"writing {wheel.name}")
            licences, unlicensed = find_licences(source, wheel.sources, foreign)
            if unlicensed:
                files = listing(unlicensed)
                warnings.append(f"{wheel.name}: no licence was found for {files}")
            # One tag for all, since no part works without the core.
            platform = platform_tag(elves) if wheel.name != "rocm" else "any"
            licences |= own_licence()
            made.append(write_wheel(wheel, wheel_version, platform, licences, scratch))
        wheels = tuple(output_dir / output.move(wheel, wheel.name).name for wheel in made)
    warnings += [
        f"{other.name} is another SDK's, and pip may prefer it: delete it, or pin {wheel_version}"
        for other in sorted(output_dir.glob(f"rocm-{sdk_version.public}+*.whl"))
        if other not in wheels
    ]
    for warning in warnings:
        status(f"warning: {warning}")
    libraries = tuple(sorted(contents.short_names.values()))
    return SdkResult(wheels, wheel_version, tuple(served), libraries, tuple(warnings))


def _parsed(version: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        raise InputError(f"'{version}' is not a version", "Write it as 6.4.3.") from None


def _with_label(
    version: Version,
    contents: Contents,
    licences: dict[str, Path],
    selection: Selection,
    devel: bool,
) -> str:
    """A local label made from what ships.

    It tells these wheels from AMD's, and an SDK for other targets or with other libraries from
    this one: pip takes an installed wheel of the pinned version for the right one.
    """
    files = {binary.path: binary.source for binary in contents.binaries}
    files |= {data.path: data.source for data in contents.data}
    files |= {file.name: file for file in resources.runtime_dir().glob("*.py")}
    files |= {f"licenses/{name}": path for name, path in licences.items()}
    with ThreadPoolExecutor(usable_cores()) as pool:
        digests = sorted(zip(files, pool.map(sha256_file, files.values()), strict=True))
    maker = resources.source_digest()  # Other code makes other bytes of the same files.
    inputs = (maker, sorted(map(str, selection.targets)), selection.compress, devel, digests)
    label = "pw" + hashlib.sha256(ascii(inputs).encode()).hexdigest()[:8]
    return f"{version}{'.' if version.local else '+'}{label}"
