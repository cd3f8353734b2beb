"""For the quick profile: compile each family of torch 2.6's small CUDA files as one.

nvcc has no precompiled headers and parses a file's headers three times, which is most of what a
small file costs. Each family is known to hold no two definitions of one name.
"""

from pathlib import Path

FOLDER = Path("aten/src/ATen/native/cuda")
UNGUARDED_HEADER = Path("aten/src/ATen/cuda/ApplyGridUtils.cuh")
FAMILIES = {
    "activations": "Activation?*",
    "binary": "Binary*",
    "distributions": "Distribution[A-Z]*",
    "geometric": "UnaryGeometric*",
    "pointwise": "Abs* Co[mp]*Kernel* Fill* Gcd* Lerp LogAdd* MaxMin* Pointwise* Renorm* Step*",
    "reductions": "Reduce?*",
    "special": "airy* *bessel* *polynomial* Zeta*",
    "unary": "Unary*",
}


def unite_families() -> None:
    if UNGUARDED_HEADER.is_file():
        UNGUARDED_HEADER.write_text("#pragma once\n" + UNGUARDED_HEADER.read_text())
    for family, globs in FAMILIES.items():
        files = sorted(path for glob in globs.split() for path in FOLDER.glob(f"{glob}.cu"))
        # A file without this macro includes headers that the macro forbids.
        alike = [path for path in files if "#define TORCH_ASSERT_NO_OPERATORS" in path.read_text()]
        # torch compiles every *.cu of the folder, so the members need another suffix.
        if members := [path.rename(path.with_suffix(".member")) for path in alike]:
            lines = (f'#include "{member.name}"\n' for member in members)
            (FOLDER / f"united_{family}.cu").write_text("".join(lines))


if __name__ == "__main__":
    unite_families()
