"""A check that takes `device` runs on the CPU, and again on each kind of GPU that is present."""

import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def gpu(gpu_target):
    """The driver has a GPU, so a torch that does not see it has failed."""
    assert torch.cuda.is_available(), f"the driver has a {gpu_target}, and torch sees no GPU"
    found = torch.cuda.get_device_properties(0)
    name = found.gcnArchName if torch.version.hip else f"sm_{found.major}{found.minor}"
    assert name.split(":")[0] == gpu_target
    return torch.device("cuda", 0)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return torch.device("cpu") if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(params=["float32", "float16", "bfloat16"])
def dtype(request):
    return getattr(torch, request.param)
