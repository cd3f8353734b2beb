"""Inputs, and answers worked out without the libraries under test."""

import json

import pytest
import torch


def small_integers(*shape):
    """Sums of their products are exact even in bfloat16, so a check needs no loose tolerance."""
    return torch.randint(-2, 3, shape).double()


def product(left, right):
    """A matrix product that uses no BLAS."""
    return (left.unsqueeze(-1) * right.unsqueeze(-3)).sum(-2)


def assert_close(result, expected, tolerance=1e-3):
    torch.testing.assert_close(result.detach().cpu().double(), expected, rtol=0, atol=tolerance)


def traced(work, device, folder):
    """The events that Kineto writes while `work` runs."""
    if not torch.profiler.kineto_available():
        pytest.skip("this torch was built without Kineto")
    kinds = torch.profiler.ProfilerActivity
    on_gpu = device.type == "cuda"
    activities = [kinds.CPU, kinds.CUDA] if on_gpu else [kinds.CPU]
    with torch.profiler.profile(activities=activities) as profile:
        work()
        if on_gpu:
            torch.cuda.synchronize()
    profile.export_chrome_trace(str(folder / "trace.json"))
    return json.loads((folder / "trace.json").read_text(errors="replace"))["traceEvents"]


def kernel_names(events):
    return [event["name"] for event in events if event.get("cat") == "kernel"]
