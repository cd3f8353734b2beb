"""Inside the clean root: the installed torch works, and its GPU runtime comes from the wheels."""

import json
import sys
import tempfile
from pathlib import Path

import torch

runtime_version, libraries = {
    "rocm": (torch.version.hip, ("libamdhip64", "libroctracer64", "libtorch_hip")),
    "cuda": (torch.version.cuda, ("libcudart", "libcupti", "libtorch_cuda")),
}[sys.argv[1]]
assert not list(Path("/usr").rglob(f"{libraries[0]}*")), "this root has a GPU SDK of its own"
assert runtime_version, f"torch.version does not name {sys.argv[1]}"

mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
for name in libraries:
    paths = [path for path in mapped if f"/{name}.so" in path]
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

print(f"torch {torch.__version__}, runtime {runtime_version}: imports, computes and profiles")
