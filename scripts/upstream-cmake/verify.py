"""In a venv that has only the delivered wheels: load the extension and call into the runtime."""

import sys
from pathlib import Path

import torch

outcome = torch.launch()
assert outcome.startswith(("hip", "cuda")), outcome

mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
for names in (("libamdhip64", "libcudart"), ("librocblas", "libcublas")):
    paths = [path for path in mapped if Path(path).name.startswith(names)]
    assert paths, f"none of {names} is loaded"
    assert all(Path(path).is_relative_to(sys.prefix) for path in paths), paths
print(f"imported; launching the kernel gave {outcome}")
