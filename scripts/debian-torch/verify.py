"""Inside the clean root: the installed torch works, and its ROCm comes from the wheels."""

import json
import sys
import tempfile
from pathlib import Path

import torch

assert not list(Path("/usr/lib").rglob("libamdhip64*")), "this root has a ROCm of its own"
assert torch.version.hip, "torch.version.hip is not set"

mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
for name in ("libamdhip64", "libroctracer64", "libtorch_hip"):
    paths = [path for path in mapped if f"/{name}" in path]
    assert len(paths) == 1, f"{name} is mapped from {paths}"
    assert paths[0].startswith(sys.prefix), f"{name} is mapped from {paths}"

left = torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
right = torch.tensor([[5.0, 6.0], [7.0, 8.0]], requires_grad=True)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
    product = left @ right
    product.sum().backward()
assert product.tolist() == [[19, 22], [43, 50]], product
assert left.grad.tolist() == [[11, 15], [11, 15]], left.grad
assert right.grad.tolist() == [[4, 4], [6, 6]], right.grad

assert torch.profiler.kineto_available()
with tempfile.TemporaryDirectory() as folder:
    trace = Path(folder, "trace.json")
    profile.export_chrome_trace(str(trace))
    events = {event.get("name") for event in json.loads(trace.read_text())["traceEvents"]}
assert {"aten::matmul", "aten::mm", "MmBackward0"} <= events, events

print(f"torch {torch.__version__}, HIP {torch.version.hip}: imports, computes and profiles")
