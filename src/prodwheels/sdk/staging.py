"""Each binary as it will ship: trimmed, with relative search paths, and shown to load."""

import posixpath
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prodwheels import manylinux, patchelf, process
from prodwheels.binary import read_elf
from prodwheels.binary.forwarder import forwarding_library
from prodwheels.binary.trim import trim_fault, trim_library
from prodwheels.errors import ProdwheelsError
from prodwheels.machine import usable_cores
from prodwheels.sdk.contents import Contents, site_path
from prodwheels.sdk.gpu_code import Selection
from prodwheels.sdk.inventory import Binary
from prodwheels.sdk.prefix import ALIASES, DATA_LOCATOR, Prefix
from prodwheels.wheelset.findings import listing

_LOAD = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1]); os._exit(0)"
_LOAD_SECONDS = 120
_MOST_THREADS = 4  # patchelf holds a whole library in memory.


def stage_binaries(
    contents: Contents,
    codes: dict[Binary, set[str]],
    selection: Selection,
    site: Path,
    status: Callable[[str], None],
) -> None:
    """Lay the binaries out under `site` as pip will."""

    def stage(binary: Binary) -> None:
        staged = site / site_path(binary.package, binary.path)
        staged.parent.mkdir(parents=True, exist_ok=True)
        trimmed = any(selection.compress or not selection.wants(code) for code in codes[binary])
        if trimmed:
            status(f"trimming {binary.name}")
            trim_library(binary.source, staged, selection.keep, selection.compress)
        else:
            shutil.copyfile(binary.source, staged)
        staged.chmod(0o755)
        if binary.elf.dynamic:
            locator = contents.locators.get(binary)
            patchelf.edit(staged, _edit_for(binary, locator))
            if locator and posixpath.basename(locator) not in binary.elf.needed:
                _add_needed(staged, posixpath.basename(locator))
        if trimmed:
            _verify_trim(binary, staged, selection)

    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
        list(pool.map(stage, sorted(contents.binaries, key=lambda b: -b.source.stat().st_size)))
    for path, library in aliases(contents).items():
        alias = site / site_path(library.package, path)
        alias.parent.mkdir(parents=True, exist_ok=True)
        folder = _from_origin(path, posixpath.dirname(library.path))
        alias.write_bytes(forwarding_library(library.source, library.name, folder))


def aliases(contents: Contents) -> dict[str, Binary]:
    """The second names by which libraries are opened, as paths in their own packages."""
    return contents.second_names | {
        f"{ALIASES}/{name}": library
        for binary in contents.binaries
        for name, library in binary.opens.items()
        if name != library.name and library is not binary
    }


def _edit_for(binary: Binary, locator: str | None) -> patchelf.Edit:
    folders = [(other.package, posixpath.dirname(other.path)) for other in binary.needs.values()]
    folders += [
        (other.package, posixpath.dirname(other.path) if name == other.name else ALIASES)
        for name, other in binary.opens.items()
        if other is not binary
    ]
    folders += [(binary.package, posixpath.dirname(locator))] if locator else []
    own = site_path(binary.package, binary.path)
    entries = [_from_origin(own, site_path(*folder)) for folder in folders]
    # In the devel root, all packages are one tree.
    entries += [_from_origin(binary.path, folder) for _, folder in folders]
    # In an SDK that we made, it may need the locator of data that no longer ships.
    stale = [] if locator else [name for name in binary.elf.needed if name.startswith(DATA_LOCATOR)]
    return patchelf.Edit(
        search_path=list(dict.fromkeys(entries)),
        soname=binary.name if binary.is_library else None,
        replace_needed={name: other.name for name, other in binary.needs.items()},
        remove_needed=stale,
        clear_executable_stack=binary.is_library,
    )


def _add_needed(staged: Path, name: str) -> None:
    program = process.find_program("patchelf", "Install it: pip install patchelf")
    process.run([program, "--add-needed", name, staged], env=process.own_environment())
    with staged.open("rb") as file:
        elf = read_elf(file)
    if elf.problems or name not in elf.needed:
        raise ProdwheelsError(f"patchelf damaged {staged.name}", "Try another patchelf release.")


def _from_origin(file: str, folder: str) -> str:
    relative = posixpath.relpath(f"/{folder}", posixpath.dirname(f"/{file}"))
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"


def _verify_trim(binary: Binary, staged: Path, selection: Selection) -> None:
    if fault := trim_fault(binary.source, staged, selection.keep):
        raise ProdwheelsError(
            f"trimming damaged {binary.name}: {fault}",
            "Leave out --targets and --compress to ship it whole, and please report this.",
        )


def load_warnings(contents: Contents, prefix: Prefix, site: Path, scratch: Path) -> Iterator[str]:
    """Load every library in a child. One that no longer loads is an error."""

    def failure(path: Path, env: dict[str, str]) -> str:
        command = [sys.executable, "-I", "-S", "-c", _LOAD, str(path)]
        result = process.run(command, env=env, timeout=_LOAD_SECONDS, check=False)
        said = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        return "it hangs" if result.timed_out else said if result.returncode else ""

    libraries = [binary for binary in contents.binaries if binary.is_library]
    staged = [site / site_path(library.package, library.path) for library in libraries]
    with ThreadPoolExecutor(usable_cores()) as pool:
        failures = list(pool.map(lambda path: failure(path, {}), staged))
    folders = {*prefix.library_folders, *(library.source.parent for library in libraries)}
    original_env = {"LD_LIBRARY_PATH": ":".join(sorted(map(str, folders)))}
    own_system_env = _system_libraries_of(prefix, scratch / "system")
    too_new: dict[str, list[str]] = {}
    for library, path, now in zip(libraries, staged, failures, strict=True):
        if not now:
            continue
        if failure(library.source, original_env):
            yield f"{library.name} does not load on this machine, nor does its original: {now}"
            continue
        lacking = manylinux.NO_VERSION.search(now)
        # Only such a version shows in the tag, which keeps the wheels off systems like this one.
        version = lacking[2] if lacking and manylinux.is_system_version(lacking[2]) else ""
        if version and not (now := failure(path, own_system_env)):
            too_new.setdefault(version, []).append(library.name)
            continue
        raise ProdwheelsError(
            f"{library.source} loads, but its copy in the wheel does not: {now}",
            "Please report this, with that library's version.",
        )
    for version, names in too_new.items():
        yield (
            f"users need a newer system than this one, which lacks {version} for {listing(names)}."
            " The load test used the prefix's own system libraries, which do not ship"
        )


def _system_libraries_of(prefix: Prefix, links: Path) -> dict[str, str]:
    """An environment with only the prefix's copies of system libraries, as conda has libstdc++."""
    links.mkdir()
    for name in manylinux.system_libraries():
        copies = (folder / name for folder in prefix.library_folders)
        if copy := next(filter(Path.is_file, copies), None):
            (links / name).symlink_to(copy)
    return {"LD_LIBRARY_PATH": str(links)}
