"""Every wheel of an SDK: its members and its requirements."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from prodwheels import resources
from prodwheels.archive.distinfo import SCRIPT_NAME
from prodwheels.linkage import dependencies_first
from prodwheels.sdk.contents import PACKAGES, Contents, DataFile, site_path
from prodwheels.sdk.dependencies import needs_of
from prodwheels.sdk.gpu_code import data_target, processor_of
from prodwheels.sdk.inventory import Binary, Inventory
from prodwheels.sdk.prefix import LLVM
from prodwheels.sdk.staging import aliases

_REGISTRY_FORMAT = 1
_LINKS_FORMAT = 1
# Never a name whose script would overwrite the environment's own.
_SCRIPT = re.compile(
    r"bin/(?!(python|pip)\d*$|rocm-sdk$)\w[\w+-]*"
    rf"|{LLVM}/bin/(amd(clang|flang|lld)[\w+-]*|offload-arch)"
)
# The spellings of folders that CMake files and older tools use.
_FOLDER_LINKS = {"lib64": "lib", "llvm": LLVM, "lib/amdgcn": "amdgcn"}
# Not a `#!python` script: pip would break it in a folder whose name has a blank.
_RUNS_ITS_NEIGHBOUR = """\
#!/bin/sh
folder=$(dirname "$0")
[ -e "$folder/{name}" ] || folder=$(dirname "$(readlink -f "$0")")
exec "$folder/{name}" "$@"
"""


@dataclass(frozen=True)
class Script:
    text: str | bytes


@dataclass
class Wheel:
    name: str
    summary: str
    members: dict[str, Path | str | bytes | Script] = field(default_factory=dict)
    sources: list[Path] = field(default_factory=list)  # In the prefix, for their licences.
    requires: list[str] = field(default_factory=list)  # Names: all are pinned to one version.
    extras: dict[str, list[str]] = field(default_factory=dict)
    scripts: dict[str, str] = field(default_factory=dict)  # Entry points.
    shell_scripts: dict[str, str] = field(default_factory=dict)  # Installed beside those.


def lay_out(
    contents: Contents,
    inventory: Inventory,
    site: Path,
    versions: tuple[str, str],
    targets: Sequence[str],
    devel: bool,
) -> list[Wheel]:
    """The wheels, each after those that it requires. `versions` are the SDK's and the wheels'."""
    used = {"core", "libraries", *contents.packages_by_path().values()}
    used |= {"devel"} if devel else set()
    parts = {name: _part(name) for name in PACKAGES if name in used}
    devices: dict[str, Wheel] = {}
    for binary in contents.binaries:
        wheel, member = parts[binary.package], site_path(binary.package, binary.path)
        wheel.members[member] = site / member
        wheel.sources.append(binary.source)
    locators = {path: library for library, path in contents.locators.items()}
    for path, library in (aliases(contents) | locators).items():
        member = site_path(library.package, path)
        parts[library.package].members[member] = site / member
    for data in contents.data:
        # torch takes core's folder for ROCM_HOME, so that needs every header.
        is_header = data.package == "devel" and data.path.startswith("include/")
        package = "core" if is_header else data.package
        wheel = _device_wheel(data, devices) or parts[package]
        folder = "rocm_sdk_devel/files" if package == "devel" else PACKAGES[package][1]
        wheel.members[f"{folder}/{data.path}"] = _member_content(data, site)
        wheel.sources.append(data.source)
    _add_programs(parts, contents, inventory)
    dist_info = json.dumps({"dist_amdgpu_targets": ";".join(targets)})
    parts["core"].members[site_path("core", "share/therock/dist_info.json")] = dist_info
    if devel:
        scripts = _linker_scripts(contents)
        parts["core"].members |= {site_path("core", path): text for path, text in scripts.items()}
        parts["devel"].members["rocm_sdk_devel/links.json"] = _links(contents, inventory, scripts)
    devices = dict(sorted(devices.items()))
    registry = _registry(contents, versions, targets, devices)
    return [*parts.values(), *devices.values(), _selector(parts, devices, targets, registry)]


def _part(name: str) -> Wheel:
    distribution, package = PACKAGES[name]
    wheel = Wheel(distribution, f"ROCm: {name}")
    wheel.requires = [] if name == "core" else [PACKAGES["core"][0]]
    wheel.members[f"{'rocm_sdk_devel' if name == 'devel' else package}/__init__.py"] = ""
    return wheel


def _member_content(data: DataFile, site: Path) -> Path | bytes | Script:
    if data.content is not None:
        return Script(data.content) if data.source.stat().st_mode & 0o100 else data.content
    trimmed = site / site_path(data.package, data.path)
    return trimmed if trimmed.exists() else data.source


def _linker_scripts(contents: Contents) -> dict[str, str]:
    """What makes `-lNAME` work in core's lib. Named libNAME.so, they would trip dlopen."""
    return {
        f"lib/lib{lib.stem}.a": 'INPUT("{}")\n'.format(
            posixpath.relpath(site_path(lib.package, lib.path), site_path("core", "lib"))
        )
        for lib in _newest(contents)
        if posixpath.dirname(lib.path) == "lib"
    }


def _device_wheel(data: DataFile, devices: dict[str, Wheel]) -> Wheel | None:
    processor = processor_of(data_target(data.path)) if data.package == "libraries" else ""
    if processor and processor not in devices:
        devices[processor] = Wheel(
            f"rocm-sdk-device-{processor}",
            f"ROCm: kernel data for {processor}",
            requires=[PACKAGES["libraries"][0]],
        )
    return devices.get(processor)


def _add_programs(parts: dict[str, Wheel], contents: Contents, inventory: Inventory) -> None:
    packages = contents.packages_by_path()
    for path, program in inventory.program_links.items():
        if packages.get(program, "devel") != "devel":
            # A wheel has no links, and clang and lld act on the name that they were called by.
            relative = shlex.quote(posixpath.relpath(program, posixpath.dirname(path)))
            stub = f'#!/usr/bin/env bash\nexec -a "$0" "$(dirname "$0")"/{relative} "$@"\n'
            packages[path] = packages[program]
            parts[packages[path]].members[site_path(packages[path], path)] = Script(stub)
    texts = {data.path for data in contents.data if not data.source.stat().st_mode & 0o100}
    scripts = sorted(filter(_SCRIPT.fullmatch, packages.keys() - texts))
    for name in parts.keys() & {"core", "profiler"}:
        wheel, package = parts[name], PACKAGES[name][1]
        twin, source = package.removeprefix("_"), _runtime_file("_launcher.py")
        programs = [path for path in scripts if packages[path] == name]
        for number, program in enumerate(programs):
            source += f"\n\ndef _script_{number}():\n    launch({package!r}, {program!r})\n"
            _add_script(wheel, posixpath.basename(program), f"{twin}._cli:_script_{number}")
        wheel.members |= {f"{twin}/__init__.py": "", f"{twin}/_cli.py": source}


def _add_script(wheel: Wheel, name: str, function: str) -> None:
    """No entry point may be named `amdclang++`, so that is a script which runs `_amdclangxx`."""
    entry = name if SCRIPT_NAME.fullmatch(name) else f"_{name.replace('+', 'x')}"
    wheel.scripts.setdefault(entry, function)
    if entry != name:
        wheel.shell_scripts[name] = _RUNS_ITS_NEIGHBOUR.format(name=entry)


def _links(contents: Contents, inventory: Inventory, core_only: Iterable[str]) -> str:
    shipped = set(contents.binaries)
    targets = {path: lib.path for path, lib in inventory.library_names.items() if lib in shipped}
    targets |= {f"{b.path.partition('.so')[0]}.so": b.path for b in _newest(contents)}
    paths = {*contents.packages_by_path(), *targets}
    folders = {str(folder) for path in paths for folder in Path(path).parents}
    for path, folder in (_FOLDER_LINKS | inventory.folder_links).items():
        if folder in folders and path not in folders:
            targets[path] = folder
    links = {
        path: posixpath.relpath(f"/{target}", posixpath.dirname(f"/{path}"))
        for path, target in sorted(targets.items())
        if path != target
    }
    return json.dumps(
        {"format": _LINKS_FORMAT, "links": links, "core_only": sorted(core_only)}, indent=1
    )


def _newest(contents: Contents) -> list[Binary]:
    return [lib for lib, short_name in contents.short_names.items() if short_name != lib.name]


def _registry(
    contents: Contents,
    versions: tuple[str, str],
    targets: Sequence[str],
    devices: dict[str, Wheel],
) -> str:
    names = contents.short_names
    # comgr may have a clang of its own, and two in a process abort.
    for_users = (lib for lib in names if not lib.path.startswith(f"{LLVM}/") or lib.stem == "omp")
    shared = set(dependencies_first(for_users, needs_of))
    tables: dict[str, list[str]] = {"LIBRARIES": [], "COMPILER_LIBRARIES": []}
    for lib, name in names.items():
        row = (lib.package, lib.path, lib.name, tuple(names[n] for n in lib.needs.values()))
        table = tables["LIBRARIES" if lib in shared else "COMPILER_LIBRARIES"]
        table.append(f"    {name!a}: {row!a},")
    values = {
        "FORMAT": _REGISTRY_FORMAT,
        "VERSION": versions[0],
        "WHEEL_VERSION": versions[1],
        "TARGETS": tuple(targets),
        "PACKAGES": PACKAGES,
        "DEVICE_WHEELS": {processor: wheel.name for processor, wheel in devices.items()},
    }
    # ascii() keeps a file's name a string, whatever is in it.
    lines = ['"""What this SDK holds. Written by `prodwheels sdk`, from the binaries."""', ""]
    lines += [f"{name} = {value!a}" for name, value in values.items()]
    for name, rows in tables.items():
        lines += [f"{name} = {{", *rows, "}"]
    return "\n".join([*lines, ""])


def _selector(
    parts: dict[str, Wheel], devices: dict[str, Wheel], targets: Sequence[str], registry: str
) -> Wheel:
    wheel = Wheel("rocm", "Finds, preloads and selects the parts of ROCm")
    for file in sorted(resources.runtime_dir().glob("*.py")):
        wheel.members[f"rocm_sdk/{file.name}"] = _runtime_file(file.name)
    wheel.members["rocm_sdk/_registry.py"] = registry
    wheel.scripts["rocm-sdk"] = "rocm_sdk.__main__:main"
    wheel.requires = [parts["core"].name]
    wheel.extras = {name: [part.name] for name, part in parts.items() if name != "core"}
    # A target with no kernel data has its extra too, so that one pip command serves every SDK.
    wheel.extras |= {f"device-{processor}": [] for processor in targets}
    wheel.extras |= {f"device-{processor}": [device.name] for processor, device in devices.items()}
    # Installing a wheel runs no code, so `device` cannot look at the GPU as AMD's does.
    every = [device.name for device in devices.values()]
    wheel.extras |= {"device": every, "device-all": every}
    return wheel


def _runtime_file(name: str) -> str:
    return (resources.runtime_dir() / name).read_text(encoding="utf-8")
