"""The recipe runs this for ROCm: convert the wheel's CUDA headers, with the wheel's own hipify."""

import os

from hipify.hipify_python import hipify

root = os.getcwd()
includes = [f"{root}/aten/src/ATen/cuda/*", f"{root}/c10/cuda/*"]
hipify(root, output_directory=root, includes=includes, show_progress=False)
