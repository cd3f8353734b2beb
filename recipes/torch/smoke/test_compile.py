import os
import shutil
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from reference import assert_close, small_integers

OLDEST_WITH_AMD_OPTIONS = (2, 9)
OLDEST_TRITON = "3.6"  # Some older ones ask for a GPU as soon as a tuned kernel is defined.


@pytest.fixture(autouse=True)
def _private_caches(tmp_path, monkeypatch):
    """A result cached from another night's torch would prove nothing."""
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))


def needs_amd_options():
    if torch.__version__ < OLDEST_WITH_AMD_OPTIONS:
        pytest.skip("this torch cannot compile a kernel that is tuned with AMD-only options")


def test_grid_guards_leave_out_amd_options():
    """The compiler consumes these options, so a launch that looks for them raises KeyError."""
    needs_amd_options()
    from torch._inductor.codegen.wrapper import user_defined_kernel_grid_fn_code

    options = {"matrix_instr_nonkdim": 16, "waves_per_eu": 2, "kpack": 1}
    configs = [SimpleNamespace(kwargs={"BLOCK": size, **options}) for size in (64, 128)]
    name, code = user_defined_kernel_grid_fn_code("add", configs, [(16, 1, 1), (8, 1, 1)])
    namespace = {}
    exec(code, namespace)
    assert namespace[name]({"BLOCK": 128}) == (8, 1, 1)


@pytest.mark.skipif(not (torch.version.hip or torch.version.cuda), reason="this is a CPU torch")
def test_triton_compiles_each_tuned_configuration():
    """Compiling needs no GPU, so a Triton that refuses AMD's options shows on any machine."""
    triton = pytest.importorskip("triton", OLDEST_TRITON, reason="triton is not installed")
    from triton.backends.compiler import GPUTarget
    from tuned_kernel import OPTIONS, add_kernel

    target = GPUTarget("hip", "gfx942", 64) if torch.version.hip else GPUTarget("cuda", 90, 32)
    types = dict(zip(add_kernel.arg_names, [*["*fp32"] * 3, "i32", "constexpr"], strict=True))
    for config in add_kernel.configs:
        source = triton.compiler.ASTSource(add_kernel.fn, types, {"BLOCK": config.kwargs["BLOCK"]})
        compiled = triton.compile(source, target, OPTIONS)
        assert compiled.kernel.startswith(b"\x7fELF")
        assert {name: getattr(compiled.metadata, name) for name in OPTIONS} == OPTIONS


def test_aot_compiled_kernel(device, tmp_path):
    """On a GPU, an autotuned Triton kernel. On the CPU, torch's own add in its place."""
    if not shutil.which(os.environ.get("CXX", "g++")):
        pytest.skip("this machine has no C++ compiler")
    if not find_spec("setuptools"):
        pytest.skip("this torch's compiler needs setuptools, and the wheel does not require it")
    add = torch.add
    if device.type == "cuda":
        if not find_spec("triton"):
            pytest.skip("triton is not installed")
        from torch.utils import cpp_extension

        if not (cpp_extension.ROCM_HOME if torch.version.hip else cpp_extension.CUDA_HOME):
            pytest.skip("this machine has a driver, but no GPU toolkit to compile with")
        if torch.version.hip:
            needs_amd_options()
        from tuned_kernel import add

    class Model(torch.nn.Module):
        def forward(self, left, right):
            return add(left, right) * 2

    from torch._inductor import aoti_compile_and_package, aoti_load_package

    left, right = small_integers(1000), small_integers(1000)
    inputs = (left.to(device, torch.float32), right.to(device, torch.float32))
    package = aoti_compile_and_package(
        torch.export.export(Model(), inputs),
        package_path=str(tmp_path / "model.pt2"),
        # Trying out each vector extension takes longer than the compile itself.
        inductor_configs={"cpp.vec_isa_ok": False, "compile_threads": 1},
    )
    assert_close(aoti_load_package(package)(*inputs), (left + right) * 2)
