"""For the quick profile: keep Composable Kernel's general GEMMs, and drop the tuned ones.

Instantiating one tuning takes minutes at any level of optimisation. Each call goes instead to the
instance that torch uses for shapes that it has no tuning for. Source of another form is left alone.
"""

import re
from pathlib import Path

FOLDER = Path("aten/src/ATen/native/hip")
FORWARDER = """#include <ATen/native/hip/bgemm_kernels/bgemm_kernel_collection.h>

void at::native::{name}(CUDABLAS_BGEMM_ARGTYPES(at::BFloat16)) {{
  {general}(CUDABLAS_BGEMM_ARGS(at::BFloat16));
}}
"""


def keep_general_batched_gemm() -> None:
    dispatch = FOLDER / "ck_bgemm_bfloat16.hip"
    text = dispatch.read_text() if dispatch.is_file() else ""
    if not (general := re.search(r"^  return (bgemm_kernel_\w+);", text, re.MULTILINE)):
        return
    declared = (FOLDER / "bgemm_kernels/bgemm_kernel_collection.h").read_text()
    for path in FOLDER.glob("bgemm_kernels/*.hip"):
        if path.stem != general[1]:
            used = f"{path.stem}(" in declared
            path.write_text(FORWARDER.format(name=path.stem, general=general[1]) * used)


def keep_padded_gemms() -> None:
    for path in FOLDER.glob("ck_gemm_*.hip"):
        text = path.read_text()
        general = re.sub(
            r"if \(use_padding\) \{(\s*)if \(m <= 128\) \{",
            r"if constexpr ((void)use_padding; true) {\1if constexpr (false) {",
            text,
        )
        if general != text:
            path.write_text(general)


if __name__ == "__main__":
    keep_general_batched_gemm()
    keep_padded_gemms()
