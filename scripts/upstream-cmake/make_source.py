"""Make a small stand-in for a torch checkout, around the build files of a released wheel.

usage: make_source.py WHEEL DIR [COMPOSABLE_KERNEL_INCLUDE_DIR]
"""

import shutil
import sys
import zipfile
from pathlib import Path

# Where each folder of the wheel goes in the checkout.
BUILD_FILES = {
    "torch/share/cmake/Caffe2/": "cmake/",
    "torch/utils/hipify/": "tools/amd_build/hipify/",
}
HEADERS = {
    "torch/include/ATen/": "aten/src/ATen/",
    "torch/include/c10/": "c10/",
    "torch/include/torch/headeronly/": "include/torch/headeronly/",
}


def unpack(wheel: Path, folders: dict[str, str], source: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            for inside, outside in folders.items():
                if member.filename.startswith(inside):
                    member.filename = outside + member.filename.removeprefix(inside)
                    archive.extract(member, source)


def main(wheel: Path, source: Path, composable_kernel: Path | None = None) -> None:
    shutil.copytree(Path(__file__).with_name("project"), source, dirs_exist_ok=True)
    (source / "version.txt").write_text(wheel.name.split("-")[1] + "\n")
    unpack(wheel, BUILD_FILES, source)
    if composable_kernel:
        unpack(wheel, HEADERS, source)
        headers = source / "third_party/composable_kernel/include"
        shutil.copytree(composable_kernel, headers, dirs_exist_ok=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
