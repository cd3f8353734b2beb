import inspect
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
from reference import assert_close, small_integers

pytestmark = pytest.mark.skipif(
    not dist.is_available(), reason="this torch was built without torch.distributed"
)


@pytest.fixture
def process_group(device, tmp_path, monkeypatch):
    on_gpu = device.type == "cuda"
    if not (dist.is_nccl_available() if on_gpu else dist.is_gloo_available()):
        pytest.skip(f"this torch was built without {'NCCL or RCCL' if on_gpu else 'Gloo'}")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = dist.FileStore(str(tmp_path / "store"), 1)
    dist.init_process_group("nccl" if on_gpu else "gloo", store=store, rank=0, world_size=1)
    yield
    dist.destroy_process_group()


def captured(step, device):
    """A function that repeats `step`: on a GPU, by replaying a graph."""
    if device.type == "cpu":
        return step
    step()  # The communicator is made on first use, which a capture does not allow.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


@pytest.mark.usefixtures("process_group")
def test_all_reduce_under_graph_capture(device):
    # With one rank a plain sum launches nothing; a scaled one runs the library's own kernel.
    factor = 3.0 if device.type == "cuda" else 1.0
    operation = dist._make_nccl_premul_sum(factor) if factor != 1 else dist.ReduceOp.SUM
    source, result = torch.zeros(256, device=device), torch.zeros(256, device=device)

    def step():
        torch.add(source, 1, out=result)
        dist.all_reduce(result, operation)

    replay = captured(step, device)
    for values in (small_integers(256), small_integers(256)):
        source.copy_(values)
        replay()
        assert_close(result, (values + 1) * factor)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu("rocm"))], indirect=True
)
def test_rocshmem_bitcode_is_found_through_rocm_path(device, gpu_target, tmp_path, monkeypatch):
    module = pytest.importorskip(
        "torch.distributed._symmetric_memory._rocshmem_triton", reason="this torch has no rocSHMEM"
    )
    finder = module.RocshmemLibFinder
    if torch.__version__ < (2, 14) and "ROCM_PATH" not in inspect.getsource(finder):
        pytest.skip("this torch is older than the lookup through ROCM_PATH")
    bitcode = tmp_path / "lib" / f"librocshmem_device_{gpu_target or 'gfx942'}.bc"
    bitcode.parent.mkdir()
    bitcode.touch()
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.delenv("ROCSHMEM_LIB_DIR", raising=False)
    monkeypatch.setattr(finder, "found_device_lib_path", None)
    if device.type == "cpu":
        card = SimpleNamespace(gcnArchName="gfx942:sramecc+:xnack-")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    assert finder.find_device_library() == str(bitcode)
