"""`pack` and `repair` at ten times the usual number of files, libraries and providers."""

import subprocess
import zipfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from harness import Bench, Cost, Outcome, Row

# About what torch has.
_FILES, _LIBRARIES, _PROVIDERS = 10_000, 20, 15
_FACTOR = 10
_NOISE = 1.2


def rows(bench: Bench) -> Iterator[Row]:
    for command in (_pack, _repair):
        name = f"{command.__name__[1:]} at ten times the scale"
        yield Row(name, "", lambda command=command: _growth(bench, command))


def _growth(bench: Bench, command: Callable[[Bench, int], Cost]) -> Outcome:
    usual, large = command(bench, 1), command(bench, _FACTOR)
    growth = {"CPU time": large.cpu / usual.cpu, "memory": large.megabytes / usual.megabytes}
    note = ", ".join(f"{what} grows {ratio:.1f}x" for what, ratio in growth.items())
    missed = [f"linear {what}" for what, ratio in growth.items() if ratio > _FACTOR * _NOISE]
    return Outcome(large, note=note, missed=missed)


def _pack(bench: Bench, scale: int) -> Cost:
    unpacked = _unpacked(bench.folder("unpacked"), "app", {}, modules=_FILES * scale)
    return bench.ours("pack", unpacked, "--output-dir", bench.folder("ours"))


def _repair(bench: Bench, scale: int) -> Cost:
    """Each library needs the one before it, which it cannot find, and one from a provider."""
    library, wheels = _library_maker(bench.folder("template")), bench.folder("wheels")
    providers = _PROVIDERS * scale
    files = {"app/__init__.py": b""}
    for n in range(_LIBRARIES * scale):
        needs = (f"a{max(n - 1, 0):04}", f"p{n % providers:04}")
        files[f"app/lib/liba{n:04}.so"] = library(f"a{n:04}", *needs)
    unpacked = _unpacked(bench.folder("unpacked"), "app", files, modules=_FILES * scale)
    bench.ours("pack", unpacked, "--output-dir", wheels)
    (wheel,) = wheels.iterdir()
    for n in range(providers):
        files = {f"p{n}/libp{n:04}.so": library(f"p{n:04}", f"p{n // 2:04}", f"p{n // 3:04}")}
        unpacked = _unpacked(bench.folder("unpacked"), f"p{n}", files)
        with zipfile.ZipFile(wheels / f"p{n}-1-py3-none-any.whl", "w") as archive:
            for path in unpacked.glob("*/*"):
                archive.write(path, path.relative_to(unpacked))
    return bench.ours("repair", wheel, "--with", wheels, "--output-dir", bench.folder("ours"))


def _library_maker(folder: Path) -> Callable[[str, str, str], bytes]:
    """One compiled library serves for all, with its three names overwritten."""
    blanks = ("NAME0", "NEED1", "NEED2")
    paths = [folder / f"lib{blank}.so" for blank in blanks]
    for path in reversed(paths):
        needs = ["-Wl,--no-as-needed", *paths[1:]] if path is paths[0] else []
        link = ["-shared", f"-Wl,-soname,{path.name}", "-o", path, *needs]
        subprocess.run(["gcc", *link, "-x", "c", "/dev/null"], check=True)

    def make(*names: str) -> bytes:
        data = paths[0].read_bytes()
        for blank, name in zip(blanks, names, strict=True):
            data = data.replace(blank.encode(), name.encode())
        return data

    return make


def _unpacked(folder: Path, name: str, files: dict[str, bytes], modules: int = 0) -> Path:
    # Made one at a time: the kernel counts this process's peak memory into each child's.
    sources = ((f"{name}/m{n // 100}/f{n}.py", b"x = %d\n" % n * 50) for n in range(modules))
    files[f"{name}-1.dist-info/METADATA"] = f"Name: {name}\nVersion: 1\n".encode()
    files[f"{name}-1.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nTag: py3-none-any\n"
    for member, data in chain(files.items(), sources):
        (folder / member).parent.mkdir(parents=True, exist_ok=True)
        (folder / member).write_bytes(data)
    return folder
