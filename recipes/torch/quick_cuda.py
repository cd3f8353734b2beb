"""For the quick profile: keep torch 2.6's general CUDA kernels, and drop the tuned ones.

torch compiles each operator once for every tuning, and picks one by shape and alignment. These
edits leave the instance that takes any shape. Source of another form is left alone.
"""

import re
from pathlib import Path

FOLDER = Path("aten/src/ATen/native")
# By file, each pattern with its replacement. A file is changed only if all of its patterns match.
EDITS = {
    "cuda/CUDALoops.cuh": [
        (r"if \(contiguous\) \{", "if constexpr ((void)contiguous; false) {"),
    ],
    "cuda/Reduce.cuh": [
        (r"get_output_vec_size<scalar_t>\(iter\);", "1;"),
        (r"  case 4:\n    reduce_kernel<.*?(  default:)", r"\1"),
    ],
    "cuda/RowwiseScaledMM.cu": [
        (r"if \(ceildiv\(M, 64 .*?\) \{\n", "if constexpr ((void)M, (void)N; true) {\n"),
        (r"  // Small/skinny shapes.*?N >= 2048\)\) \{.*?\} else \{", "  {"),
    ],
    "cuda/Sort.cu": [
        (r"if \(at::cuda::detail::canUse32BitIndexMath\(key\)\) \{.*?\n    \} else \{", "{"),
        (r"HANDLE_CASE\((2048|1024), 32\)", "HANDLE_CASE(4096, 32)"),
    ],
    "cuda/TensorTopK.cu": [(r"RUN_MB\(INDEX_T, [123]\);", "RUN_MB(INDEX_T, -1);")],
}


def keep_general_kernels() -> None:
    for name, edits in EDITS.items():
        path = FOLDER / name
        text = path.read_text() if path.is_file() else ""
        for pattern, replacement in edits:
            text, count = re.subn(pattern, replacement, text, flags=re.DOTALL)
            if not count:
                break
        else:
            path.write_text(text)


if __name__ == "__main__":
    keep_general_kernels()
