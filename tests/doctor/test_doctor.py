import os
import sys

import pytest

from prodwheels.environment.gpus import detect_gpus, find_gpus
from support.gpu_code import embedding, hip_library, kpack, kpack_reference, relabelled_bundle
from support.native import compile_library
from support.releasing import pretend_gpus
from support.toolchains import cuda_toolchain, rocm_toolchain
from support.tools import need, prodwheels, run


def test_a_sound_environment_says_which_copy_wins_and_why(site):
    site.install_stack()
    assert site.doctor() == {}
    winner = site.libraries["libgpu.so.1"]
    assert winner["distribution"] == "rocm-runtime"
    assert winner["why"] == "found through the RUNPATH of libapp.so"
    assert "No problem found" in prodwheels("doctor", "--python", site.python).stdout


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_an_old_toolkit_that_wins_is_named(site, variable):
    site.install_stack()
    old = compile_library(site.folder / "old-toolkit/libgpu.so.1")
    value = old if variable == "LD_PRELOAD" else old.parent
    problem = site.doctor(env={variable: value})["shadowed-library"]
    assert str(old) in problem["message"]
    assert problem["fix"] == f"unset {variable}"
    assert site.libraries["libgpu.so.1"]["other_copies"] == [
        str(site.packages / "gpu_runtime/libgpu.so.1")
    ]
    assert site.after(problem["fix"], env={variable: value}) == {}


def test_a_deleted_library_names_who_needs_it_and_the_wheel_to_reinstall(site):
    site.install_stack()
    (site.packages / "gpu_runtime/libgpu.so.1").unlink()
    problem = site.doctor(status=1)["missing-library"]
    assert problem["message"] == "libgpu.so.1 is not found; it is needed by libapp.so"
    assert problem["fix"].endswith("--force-reinstall --no-deps rocm-runtime==1.0")
    assert site.after(problem["fix"]) == {}


def test_a_library_that_is_installed_but_out_of_reach_is_told_apart(site):
    site.install_stack(flags=())
    env = {"LD_LIBRARY_PATH": "/kept/as it is"}
    problem = site.doctor(status=1, env=env)["missing-library"]
    assert "The copy in rocm-runtime is where no RPATH" in problem["message"]
    assert problem["fix"].endswith("/gpu_runtime:/kept/as it is'")
    assert site.after(problem["fix"], env=env) == {}


def test_no_search_path_is_advised_for_a_copy_under_another_name(site):
    site.install_stack(flags=())
    site.install("rocm-runtime", {"gpu_runtime/libgpu.0a1b.so.1": site.folder / "libgpu.so.1"})
    assert site.doctor(status=1)["missing-library"]["fix"].startswith("No installed wheel has it")


def test_versions_that_disagree_and_requirements_that_are_absent(site):
    site.install_stack(runtime_version="2.0")
    problem = site.doctor(status=1)["version-conflict"]
    assert "needs rocm-runtime==1.0, but 2.0 is installed" in problem["message"]
    site.offer("rocm-runtime", {"gpu_runtime/libgpu.so.1": site.folder / "libgpu.so.1"})
    assert site.after(problem["fix"]) == {}
    run(need("uv"), "pip", "uninstall", "-p", site.python, "rocm-runtime")
    problems = site.doctor(status=1)
    assert problems.keys() == {"import-raised", "missing-requirement", "missing-library"}
    (fix,) = {problem["fix"] for problem in problems.values()}
    assert site.after(fix) == {}


def test_a_requirement_with_an_egg_info_is_installed(site):
    site.install_app(compile_library(site.folder / "libapp.so"), ["Requires-Dist: old-style>=2"])
    info = site.packages / "old_style.egg-info"
    info.mkdir()
    (info / "PKG-INFO").write_text("Metadata-Version: 1.1\nName: old-style\nVersion: 2.1\n")
    assert site.doctor("app") == {}


def test_the_first_root_counts_under_a_safe_path(site):
    site.install_stack()
    root = site.packages.rename(site.folder / "root")
    assert site.doctor(env={"PYTHONPATH": root, "PYTHONSAFEPATH": "1"}) == {}


@pytest.mark.parametrize(
    ("when", "does", "code", "said"),
    [
        ("constructor", "abort()", "import-crashed", "crashed during import app (Aborted)"),
        ("constructor", "pause()", "import-hung", "hung during import app"),
        ("constructor", "exit(0)", "import-exited", "ended the process during import app"),
        ("destructor", "abort()", "import-crashed", "crashed at exit"),
    ],
)
def test_a_library_that_takes_the_process_down_is_named(site, when, does, code, said):
    headers = "#include <stdlib.h>\n#include <unistd.h>\n"
    site.install_stack(f"{headers}__attribute__(({when})) static void f(void) {{ {does}; }}")
    timeout = ("--timeout", 4) if code == "import-hung" else ()
    problem = site.doctor(*timeout, status=1)[code]
    assert f"libgpu.so.1 {said}" in problem["message"]
    assert "pip install" not in problem["fix"]
    assert ("--timeout" in problem["fix"]) == (code == "import-hung")


def test_an_amd_gpu_with_no_kernels_installed(site):
    rocm, source = rocm_toolchain(), site.folder / "kernel.cpp"
    source.write_text("#include <hip/hip_runtime.h>\n__global__ void kernel(int *a) { *a = 1; }")
    library = site.folder / "libapp.so"
    command = (rocm.compiler, "--offload-arch=gfx90a", "-shared", "-fPIC", source, "-o", library)
    run(*command, env=rocm.env)
    site.install_app(library, ["Provides-Extra: device-gfx942"])
    assert site.doctor("app", env={"ROCM_BOOTSTRAP_FORCE_GFX_ARCH": "gfx90a"}) == {}
    gpu = {"ROCM_BOOTSTRAP_FORCE_GFX_ARCH": "gfx942"}
    problem = site.doctor("app", env=gpu, status=1)["no-kernels"]
    assert problem["message"].endswith("has no kernels for gfx942, only for gfx90a")
    assert problem["fix"].endswith("'app[device-gfx942]==1.0'")
    assert site.doctor("app", "--targets", "", env=gpu, status=1)["no-kernels"] == problem
    twice = ("--targets", "gfx942", "--targets", "gfx90a")
    assert site.doctor("app", *twice, status=1)["no-kernels"] == problem
    assert "built for rocm" in site.doctor("app", "--targets", "sm_90")["no-kernels"]["message"]


def test_a_gpu_without_an_optional_part_gets_a_warning(site):
    name = "libhipsparselt.so.0"
    site.install_app(hip_library(site.folder / name, relabelled_bundle("gfx942")), name=name)
    assert site.doctor("app", "--targets", "gfx942") == {}
    (problem,) = site.doctor("app", "--targets", "gfx1100").values()
    assert (problem["code"], problem["severity"]) == ("missing-part", "warning")
    assert problem["message"] == "gfx1100 will lack 2:4 sparse matrix products (hipSPARSELt)"


def test_aotriton_with_no_images_fails_the_gpus_that_it_is_made_for(site):
    name = "libaotriton_v2.so"
    runtime = hip_library(site.folder / name, relabelled_bundle("gfx1030", "gfx1100"))
    site.install_app(runtime, name=name)
    assert site.no_kernels("gfx1100", status=1)
    assert list(site.doctor("app", "--targets", "gfx1030")) == ["missing-part"]
    site.install("images", {"app/aotriton.images/amd-gfx110x/flash/attn_fwd.zip": ""})
    assert site.doctor("app", "--targets", "gfx1100") == {}


def test_a_gpu_counts_as_what_hip_is_told_it_is(tmp_path, monkeypatch):
    programs = pretend_gpus(tmp_path / "bin", "offload-arch", "gfx1031")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    assert [str(gpu) for gpu in detect_gpus() if gpu.backend == "rocm"] == ["gfx1030"]
    if not os.path.exists("/dev/kfd"):  # A smoke test's pass is for the GPU that really ran it.
        assert list(find_gpus("rocm")) == ["gfx1031"]


def test_spirv_serves_any_amd_gpu(site):
    site.install_app(hip_library(site.folder / "libapp.so", relabelled_bundle("amdgcnspirv")))
    assert site.no_kernels("gfx942", status=0) is None


def test_rocblas_needs_both_its_code_and_its_kernel_data(site):
    name, source = "librocblas-0a1b2c3d.so.4", 'const char name[] = "TensileLibrary";'
    library = hip_library(site.folder / name, relabelled_bundle("gfx90a", "gfx942"), source=source)
    site.install_app(library, name=name)
    files = (f"app/rocblas/library/TensileLibrary_{gpu}.dat" for gpu in ("gfx90a", "gfx1100"))
    site.install("kernels", dict.fromkeys(files, ""))
    assert site.no_kernels("gfx90a", status=0) is None
    assert site.no_kernels("gfx942", status=1)["message"].endswith("has no kernels for gfx942")
    assert site.no_kernels("gfx1100", status=1)["message"].endswith("only for gfx90a gfx942")


@pytest.mark.parametrize("search", ["app_@GFXARCH@.kpack", "app.kpm"])
def test_a_split_library_has_the_code_that_its_archives_hold_for_it(site, search):
    reference = kpack_reference("libapp.so", f".kpack/{search}")
    site.install_app(embedding(site.folder / "libapp.so", ".rocm_kpack_ref", [reference]))
    files = {
        "app.kpm": "a manifest",
        "app_gfx90a.kpack": kpack({"libapp.so#0": {"gfx90a": 1}}),
        "app_gfx942.kpack": kpack({"libother.so#0": {"gfx942": 1}}),
        "app_gfx950.kpack": "",
    }
    site.install("kernels", {f"app/.kpack/{name}": data for name, data in files.items()})
    assert site.no_kernels("gfx90a", status=0) is None
    assert site.no_kernels("gfx942", status=1)


def test_an_nvidia_gpu_with_no_kernels_installed(site):
    cuda, source = cuda_toolchain(site.folder), site.folder / "kernel.cu"
    source.write_text("__global__ void kernel(int *a) { *a = 1; }")
    library = site.folder / "libapp.so"
    code = "-gencode=arch=compute_80,code=sm_80"
    run(cuda.compiler, code, "-shared", "-Xcompiler=-fPIC", source, "-o", library)
    site.install_app(library)
    stand_in = site.folder / "bin/nvidia-smi"
    stand_in.parent.mkdir()
    stand_in.write_text(f"#!{sys.executable}\nprint('8.9\\n9.0')")
    stand_in.chmod(0o755)
    problem = site.doctor("app", env={"PATH": stand_in.parent}, status=1)["no-kernels"]
    assert problem["message"].endswith("has no kernels for sm_90, only for sm_80")


def test_the_ticket_hides_home_folders_and_secrets(site):
    site.install_stack()
    env = {"HOME": site.folder, "ROCM_PATH": "/home/someone/rocm", "HIP_TOKEN": "s3cr3t-value"}
    ticket = prodwheels("doctor", "--python", site.python, "--json", env=env).stdout
    assert '"~/venv/bin/python"' in ticket
    assert not any(text in ticket for text in (str(site.folder), "someone", "s3cr3t"))


def test_bad_usage_is_explained(site):
    assert "no package that uses" in prodwheels("doctor", "--python", site.python, status=2).stderr
    assert "Check --python" in prodwheels("doctor", "--python", "/bin/true", status=2).stderr
