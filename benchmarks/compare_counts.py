"""Compares our count of code objects by target with that of the vendors' own tools.

    python benchmarks/compare_counts.py libtorch_cuda.so librocrand.so.1 kernels.co

CUDA code is listed by cuobjdump. HIP code is cut out by objcopy, split at page boundaries that
start with a bundle's magic, and listed by clang-offload-bundler. The exit status is 1 if any
count differs.
"""

import argparse
import json
import mmap
import re
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from harness import PRODWHEELS
from rows_check import find_cuobjdump

_PAGE = 4096
_BUNDLE_MAGICS = (b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")


def _output(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed: {result.stderr.strip() or result.stdout[-2000:]}")
    return result.stdout


def _ours(path: Path) -> Counter[str]:
    report, counts = json.loads(_output(*PRODWHEELS, "inspect", path, "--json")), Counter[str]()
    for holder in (*report["binaries"], *report["kernel_data"]):
        for target, count in holder["code_objects"].items():
            # cuobjdump lists family-specific code, sm_103f, without its suffix.
            counts[re.sub(r"(_\d+)f$", r"\1", target)] += count
    return counts


def _cuobjdump(program: str, path: Path) -> Counter[str]:
    listing = _output(program, "--list-elf", "--list-ptx", path)
    found = re.findall(r"\.sm_(\d+a?)f?\.(cubin|ptx)$", listing, re.MULTILINE)
    return Counter(f"{'sm' if kind == 'cubin' else 'compute'}_{number}" for number, kind in found)


def _bundler(program: str, path: Path) -> Counter[str]:
    counts = Counter[str]()
    with tempfile.TemporaryDirectory() as folder, path.open("rb") as file:
        section, bundle = Path(folder, "section"), Path(folder, "bundle")
        if file.read(4) == b"\x7fELF":
            _output("objcopy", "-O", "binary", "--only-section=.hip_fatbin", path, section)
        else:
            section = path
        with section.open("rb") as code, mmap.mmap(code.fileno(), 0, prot=mmap.PROT_READ) as data:
            pages = range(0, len(data), _PAGE)
            starts = [page for page in pages if data[page : page + 24].startswith(_BUNDLE_MAGICS)]
            for start, end in pairwise((*starts, len(data))):
                bundle.write_bytes(_without_padding(data[start:end]))
                names = _output(program, "--list", "--type=o", f"--input={bundle}").split()
                counts.update(name.partition("--")[2] for name in names if "amdhsa" in name)
    return counts


def _without_padding(bundle: bytes) -> bytes:
    """The bundler refuses zeros after compressed data, so cut at the size in the header."""
    width = {b"CCOB\2\0": 4, b"CCOB\3\0": 8}.get(bundle[:6])
    return bundle[: int.from_bytes(bundle[8 : 8 + width], "little")] if width else bundle


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("paths", type=Path, nargs="+", help="libraries or offload bundles")
    parser.add_argument("--cuobjdump", help="default: on PATH, or from its wheel")
    parser.add_argument("--bundler", default="clang-offload-bundler")
    args = parser.parse_args()
    agreed = True
    for path in args.paths:
        ours = _ours(path)
        is_cuda = any(target.startswith(("sm_", "compute_")) for target in ours)
        if is_cuda:
            theirs = _cuobjdump(args.cuobjdump or find_cuobjdump(), path)
        else:
            theirs = _bundler(args.bundler, path)
        agreed &= ours == theirs
        verdict = "agree" if ours == theirs else f"DIFFER from {dict(theirs)}"
        print(f"{path.name}: {ours.total()} code objects {verdict}: {dict(ours)}")
    return not agreed


if __name__ == "__main__":
    sys.exit(main())
