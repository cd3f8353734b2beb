import torch
from reference import kernel_names, traced


def test_kineto_trace(device, tmp_path):
    matrix = torch.ones(64, 64, device=device, requires_grad=True)
    events = traced(lambda: (matrix @ matrix).sum().backward(), device, tmp_path)
    assert {"aten::mm", "aten::sum", "MmBackward0"} <= {event.get("name") for event in events}
    if device.type == "cuda":
        assert kernel_names(events), "the trace has operators and no kernel: the tracer is dead"
