#!/usr/bin/env python3
"""Pack the canary's CUDA wheels, this Python and prodwheels, for run.sh on a GPU machine."""

import argparse
import os
import re
import sys
import sysconfig
import tarfile
from collections.abc import Iterator
from fnmatch import fnmatch
from importlib.metadata import distribution
from pathlib import Path

from isal import igzip
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import prodwheels
from prodwheels import process, resources
from prodwheels.archive import find_wheels
from prodwheels.binary import read_elf
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.owned import OwnedFolder
from prodwheels.smoke.variants import read_wheel, split_variants

CANARY = "prodwheels-canary"
ONLY_FOR_BUILDS = {"auditwheel", "build", "patchelf", "uv"}
UNUSED_IN_PYTHON = (
    *("site-packages", "dist-packages", "sitecustomize.py", "config-*", "ensurepip", "idlelib"),
    *("test", "_test*", "_ctypes_test*", "*tkinter*", "*sqlite3*", "*curses*", "*dbm*"),
    *("readline.*", "nis.*", "_crypt.*"),
)
# Every machine has its own, and these must match its loader.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)\.so")

Files = Iterator[tuple[str, Path]]  # The name in the kit, and the file.


def tree(name: str, folder: Path, unused: tuple[str, ...] = ()) -> Files:
    for entry in sorted(folder.iterdir()):
        if not any(fnmatch(entry.name, pattern) for pattern in ("__pycache__", *unused)):
            if entry.is_dir():
                yield from tree(f"{name}/{entry.name}", entry, unused)
            elif entry.exists():
                yield f"{name}/{entry.name}", entry


def wheels(folder: Path) -> Files:
    """Grouped as the gate groups them, so that the results are for one of its installs."""
    variants = split_variants([*map(read_wheel, find_wheels([folder]))], [CANARY], deep=False)
    found = [v for v in variants if v.backend == "cuda" and CANARY in v.wheels]
    if len(found) != 1:
        raise InputError(
            f"{folder} has {len(found)} CUDA builds of the canary, not one",
            f"Make one: prodwheels build canary --targets sm_90 --output-dir {folder}",
        )
    return ((f"wheels/{wheel.path.name}", wheel.path) for wheel in found[0].wheels.values())


def python() -> Files:
    """The machine's own may be too old, or not match the compiled modules that we bring."""
    library = Path(sysconfig.get_path("stdlib"))
    yield "python/bin/python3", Path(sys.executable).resolve()
    yield from tree(f"python/{sys.platlibdir}/{library.name}", library, UNUSED_IN_PYTHON)


def tool() -> Files:
    package = Path(prodwheels.__file__).parent
    yield "tool/__main__.py", package / "__main__.py"
    yield from tree("tool/prodwheels", package, ("_data",))
    yield from tree("tool/prodwheels/_data/recipes", resources.recipes_dir())
    yield from tree("tool/prodwheels/_data/rocm_sdk", resources.runtime_dir())
    for name in dependencies():
        for file in distribution(name).files or ():
            if ".." not in file.parts and file.suffix != ".pyc":
                yield f"tool/{file}", Path(file.locate())


def dependencies() -> list[str]:
    names = ["prodwheels"]
    for name in names:
        for requirement in map(Requirement, distribution(name).requires or ()):
            needed = canonicalize_name(requirement.name)
            applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
            if applies and needed not in (*names, *ONLY_FOR_BUILDS):
                names.append(needed)
    return names[1:]


def libraries(binaries: list[Path]) -> Files:
    listing = process.run(["ldd", *binaries], env=os.environ).stdout
    for name, path in re.findall(r"^\t(\S+) => (/.*) \(0x", listing, re.MULTILINE):
        if not SYSTEM_LIBRARY.match(name):
            yield f"libraries/{name}", Path(path)


def binaries_among(files: dict[str, Path]) -> list[Path]:
    return [file for name, file in files.items() if re.search(r"\.so[.\d]*$|bin/python3$", name)]


def glibc_needed(binary: Path) -> Version:
    with binary.open("rb") as file:
        needs = " ".join(v for versions in read_elf(file).version_needs.values() for v in versions)
    return max(map(Version, re.findall(r"GLIBC_([\d.]+)", needs)), default=Version("2"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=Path, help="a build's output, or a night's wheels/ folder")
    parser.add_argument("output", type=Path, help="receives run.sh and kit.tar.gz")
    args = parser.parse_args()
    files = dict((*wheels(args.wheels), *python(), *tool()))
    files |= dict(libraries(binaries_among(files)))
    output = OwnedFolder(args.output)
    with (
        output.write("kit.tar.gz") as file,
        igzip.open(file, "wb") as compressed,
        tarfile.open(fileobj=compressed, mode="w|", dereference=True) as kit,
    ):
        for name, source in files.items():
            kit.add(source, name)
    output.write_text("run.sh", Path(__file__).with_name("run.sh").read_text())
    megabytes = output.path("kit.tar.gz").stat().st_size / 1e6
    glibc = max(map(glibc_needed, binaries_among(files)))
    print(f"{args.output}: {megabytes:.0f} MB. Its Python needs glibc {glibc} or later.")
    print("Copy that folder to the GPU machine, and there: sh run.sh results")


if __name__ == "__main__":
    try:
        main()
    except ProdwheelsError as error:
        print(f"error: {error.message}\nhint: {error.hint}", file=sys.stderr)
        sys.exit(error.exit_code)
