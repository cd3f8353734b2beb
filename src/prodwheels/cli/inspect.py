"""`prodwheels inspect`."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from prodwheels import api
from prodwheels.cli.check import render_coverage
from prodwheels.cli.flags import add_recipe_dir, keywords
from prodwheels.cli.output import Output
from prodwheels.cli.text import counted, printable
from prodwheels.sizes import format_size

if TYPE_CHECKING:
    from prodwheels.scan import Binary, Contents, GpuCode

_EXAMPLES = """examples:
  prodwheels inspect torch-2.6.0+rocm6.4-cp313-cp313-manylinux_2_39_x86_64.whl
  prodwheels inspect /opt/rocm/lib/librocblas.so.4 --targets gfx90a,gfx942"""

_PATHS_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument(
        "paths",
        metavar="WHEEL_OR_LIBRARY",
        type=Path,
        help="a wheel, an ELF file, an offload bundle, a fat binary or a kpack archive",
    )
    parser.add_argument(
        "--targets",
        metavar="T",
        action="append",
        help="GPUs, or @FILE: also show which code serves them",
    )
    add_recipe_dir(parser, "your recipes, whose features are then looked for too")


def run(args: argparse.Namespace, output: Output) -> int:
    result = api.inspect(**keywords(args), progress=output.progress)
    if not output.json:  # Not through rich, whose import takes as long as most scans.
        output.text("\n".join(map(printable, _lines(result.contents))))
    if output.json or result.coverage:
        output.result(result, lambda console: render_coverage(result.coverage or (), console))
    return 0 if result.ok else 1


def _lines(contents: "Contents") -> Iterator[str]:
    has_loose_code = any(data.loose for data in contents.kernel_data)
    for binary in contents.binaries:
        if has_loose_code and binary.is_gpu_code:
            continue  # There may be thousands. They are counted below.
        yield f"{binary.path} ({binary.elf.machine} {binary.elf.kind}, {format_size(binary.size)})"
        for label, values in _fields(binary):
            yield from [f"  {label:<9} {', '.join(values)}"] if values else []
        yield from _code_lines(binary.code, "code object")
        yield from _code_lines(binary.embedded_code, "embedded code object")
    for data in contents.kernel_data:
        yield f"{data.path} ({'loose GPU code' if data.loose else 'kernel data'})"
        yield from _code_lines(data.code, "file" if data.loose else "part")
    for path, message in contents.faults():
        yield ": ".join(filter(None, ("problem", path, message)))
    yield f"backend: {', '.join(sorted(contents.backends))}"
    yield f"features: {', '.join(contents.features) or 'none found'}"


def _fields(binary: "Binary") -> Iterator[tuple[str, Sequence[str]]]:
    elf = binary.elf
    yield "soname", [elf.soname] if elf.soname else []
    yield "needs", elf.needed
    for label, paths in (("rpath", elf.rpath), ("runpath", elf.runpath)):
        more = len(paths) - _PATHS_SHOWN
        yield label, [*paths[:_PATHS_SHOWN], f"and {more} more"] if more > 0 else paths
    yield "versions", _newest([v for versions in elf.version_needs.values() for v in versions])
    yield "kpack", binary.kpack.search_paths if binary.kpack else ()


def _newest(versions: list[str]) -> list[str]:
    """The highest of each family, which is the one that sets the floor."""
    newest: dict[str, tuple[list[str], str]] = {}
    for version in versions:
        family = version.rstrip("0123456789.")
        rank = ([part.zfill(8) for part in version[len(family) :].split(".")], version)
        newest[family] = max(rank, newest.get(family, rank))
    return sorted(version for _, version in newest.values())


def _code_lines(code: "GpuCode", noun: str) -> Iterator[str]:
    width = max((9, *map(len, code.counts)))
    for target, count in code.counts.items():
        yield f"  {target:<{width}} {counted(count, noun)}, {format_size(code.sizes[target])}"
