"""Faults that no import shows: plug-ins, kernels and the driver."""

import os

import pytest

from support.gpu_code import cuda_fatbin, cuda_library, hip_library, relabelled_bundle
from support.native import compile_library


def install_plugin(site, **others):
    """A library in a namespace package, which its host opens only when it starts a GPU."""
    needs = [compile_library(site.folder / n) for n in ("libamdhip64.so.77", "libabsent.so.1")]
    plugin = compile_library(site.folder / "plugin.so", needs=needs)
    files = {"host_plugins/gpu/__init__.py": "", "host_plugins/gpu/plugin.so": plugin}
    files |= {f"host_plugins/gpu/{name}.so": library for name, library in others.items()}
    files["host_gpu-1.0.dist-info/entry_points.txt"] = "[host_plugins]\ngpu = host_plugins.gpu\n"
    site.install("host-gpu", files)
    return needs


def test_a_plugin_in_a_namespace_is_found_and_so_is_what_it_lacks(site):
    needs = install_plugin(site)
    site.install("host", {"host/__init__.py": ""})
    for arguments in ((), ("host_plugins",), ("host",)):
        problem = site.doctor(*arguments, status=1)["missing-library"]
        assert site.modules[-1] == "host_plugins.gpu"
        assert problem["message"] == (
            "libabsent.so.1, libamdhip64.so.77 are not found; they are needed by plugin.so"
        )
    site.install("runtime", {f"runtime/{n}/{one.name}": one for n, one in enumerate(needs)})
    problem = site.doctor()["missing-library"]
    assert "The copy in runtime is where no RPATH" in problem["message"]
    assert site.after(problem["fix"]) == {}


def test_one_of_several_alternatives_is_only_a_warning(site):
    install_plugin(site, cpu=compile_library(site.folder / "cpu.so"))
    assert "but using the package may" in site.doctor()["missing-library"]["message"]


def test_a_symlink_does_not_make_its_wheel_the_owner(site):
    site.install_stack()
    site.install("rocm-runtime-devel", {"devel/libgpu.so.1": ""})
    (site.packages / "devel/libgpu.so.1").unlink()
    (site.packages / "devel/libgpu.so.1").symlink_to("../gpu_runtime/libgpu.so.1")
    site.doctor()
    assert site.libraries["libgpu.so.1"]["distribution"] == "rocm-runtime"
    (site.packages / "gpu_runtime/libgpu.so.1").unlink()
    assert site.doctor(status=1)["missing-library"]["fix"].endswith(" rocm-runtime==1.0")


@pytest.mark.parametrize("others", [{}, {"app/aotriton.images/amd-gfx942/flash/k.aks2": "AKS2"}])
def test_kernel_files_of_a_library_that_is_loaded_later(site, others):
    image = "app/aotriton.images/amd-gfx11xx/flash/attn_fwd/k.aks2"
    files = {
        "app/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/libapp.so')",
        "app/libapp.so": hip_library(site.folder / "libapp.so", relabelled_bundle("gfx1100")),
        "app/libaotriton_v2.so": compile_library(site.folder / "libaotriton_v2.so"),
        "app/libspare.so": hip_library(site.folder / "libspare.so", relabelled_bundle("gfx90a")),
    }
    extra = ["Provides-Extra: device-gfx1100", 'Requires-Dist: family; extra == "device-gfx1100"']
    site.install("app", files | others, metadata=extra)
    family = site.offer("family", {image: "AKS2"})
    arguments = ("app", "--targets", "gfx1100")
    problem = site.doctor(*arguments, status=1)["no-kernels"]
    assert "aotriton" in problem["message"].lower()
    assert site.after(problem["fix"], *arguments) == {}

    (site.packages / image).unlink()
    env = {"PIP_FIND_LINKS": family.parent}
    fix = site.doctor(*arguments, status=1, env=env)["no-kernels"]["fix"]
    assert fix.endswith("--force-reinstall --no-deps family==1.0")
    assert site.after(fix, *arguments, env=env) == {}


def on_driver(site, gpu, driver):
    program = site.folder / "bin/nvidia-smi"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f'#!/bin/sh\ncase "$1" in *driver*) echo {driver};; *) echo {gpu};; esac')
    program.chmod(0o755)
    return {"PATH": f"{program.parent}:{os.environ['PATH']}"}


def test_ptx_that_is_newer_than_the_driver(site):
    code = cuda_fatbin("sm_80", "compute_80")
    site.install_app(cuda_library(site.folder / "libapp.so", code))
    problem = site.doctor("app", env=on_driver(site, "9.0", "470.1.2"), status=1)["old-driver"]
    assert problem["message"].startswith("app/libapp.so (app 1.0) has only PTX for sm_90")
    assert "driver 470.1.2: it needs 5" in problem["message"]
    assert site.doctor("app", env=on_driver(site, "9.0", "999.1")) == {}
    assert site.doctor("app", env=on_driver(site, "8.6", "470.1.2")) == {}
    assert site.doctor("app", "--targets=sm_90", env=on_driver(site, "8.6", "470.1.2")) == {}


def test_a_runtime_that_is_newer_than_the_driver(site):
    name = "libcudart.so.13"
    site.install_app(compile_library(site.folder / name), name=name)
    problem = site.doctor("app", env=on_driver(site, "9.0", "535.104.05"), status=1)["old-driver"]
    assert "driver 580 or later" in problem["fix"]
    assert site.doctor("app", env=on_driver(site, "9.0", "580.65.06")) == {}
