"""The recipes around torch, and the plan as a CI matrix."""

import json
import sys

import pytest

from prodwheels.errors import InputError
from prodwheels.recipe import load_recipe
from prodwheels.source import read_checkout
from prodwheels.targets import parse_targets
from support.planning import plan_for, write_files
from support.tools import need, prodwheels, run

STACK = {
    "apex": "1.14.0",
    "fbgemm-gpu-genai": "1.9.0",
    "mslk": "1.1.0",
    "torchvision": "0.29.0",
    "torchaudio": "2.11.0",
    "torch": "2.14.0",
    "triton": "3.8.0",
}


def steps_of(variant):
    return {step.recipe.name: step for step in variant.steps}


def test_the_stack_is_built_in_dependency_order_with_one_label_for_each_vendor():
    plan = plan_for(STACK, "gfx942,sm_90,cpu", rocm="7.14.0", cuda="13.0")
    rocm, cuda, cpu = map(steps_of, plan.variants)

    assert list(rocm)[:2] == list(cuda)[:2] == ["triton", "torch"]
    assert set(rocm) - set(cuda) == {"apex"}
    assert set(cpu) == {"torch", "torchvision", "torchaudio"}
    assert "apex is not built for cuda" in plan.warnings
    assert {step.version.split("+")[1] for step in rocm.values()} == {"rocm7.14.0"}
    for steps in (rocm, cuda, cpu):
        order = list(steps)
        assert all(order.index(d) < order.index(n) for n in order for d in steps[n].recipe.depends)


@pytest.mark.parametrize("recipe", sorted(STACK.keys() - {"triton"}))
def test_the_targets_reach_each_projects_own_build(recipe):
    one, other = (step_of(recipe, STACK[recipe], t, rocm="7.14.0") for t in ("gfx942", "gfx950"))
    assert "gfx942" in str((one.env, one.command))
    assert "gfx942" not in str((other.env, other.command))


def test_standalone_genai_reaches_hopper_in_its_specific_form():
    (step,) = plan_for({"fbgemm-gpu-genai": "1.9.0"}, "8.0,Hopper,9.0a,10.0").variants[0].steps
    assert step.env["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0a;10.0a"
    assert step.features["fbgemm-genai"].enabled


@pytest.mark.parametrize("targets", ["gfx942,gfx1100", "gfx1100"])
def test_standalone_genai_refuses_a_target_that_it_has_no_kernels_for(targets):
    with pytest.raises(InputError, match="fbgemm-gpu-genai cannot be built for gfx1100"):
        plan_for({"fbgemm-gpu-genai": "1.9.0"}, targets)


def step_of(recipe, version, targets="sm_90", **options):
    return plan_for({recipe: version}, targets, **options).variants[0].steps[0]


@pytest.mark.parametrize("recipe", ["fbgemm-gpu-genai", "mslk"])
@pytest.mark.parametrize(("word", "expected"), [("base_version", ">=3"), ("split", "<3")])
def test_the_versioning_library_is_the_one_that_setup_py_is_written_for(recipe, word, expected):
    requires = step_of(recipe, "1.5.0", words=[word]).requires
    assert [r for r in requires if "versioning" in r] == [f"setuptools-git-versioning{expected}"]


@pytest.mark.parametrize(
    ("recipe", "folder", "arguments"),
    [("fbgemm-gpu-genai", "fbgemm_gpu", ["--build-target=genai"]), ("mslk", ".", [])],
)
def test_setup_py_gets_the_builds_version_and_jobs(tmp_path, recipe, folder, arguments):
    setup = """import os, sys
def main(argv):
    os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = str((os.cpu_count() or 4) // 2 + 1000)
    print(os.environ["CMAKE_BUILD_PARALLEL_LEVEL"], *argv)
main(sys.argv[1:])
"""
    project = write_files(tmp_path / folder, {"setup.py": setup})
    step = step_of(recipe, "1.5.0", jobs=3)
    ((_, *prepare),) = step.prepare
    run(sys.executable, *prepare, cwd=tmp_path)

    printed = run(sys.executable, "setup.py", cwd=project, env=step.runner_env).stdout
    assert printed.split() == ["3", *arguments]
    assert (project / "PKG-INFO").read_text() == "Version: 1.5.0\n"


def test_nccl_is_linked_by_the_versions_that_call_it():
    assert "nvidia-nccl-cu12" in step_of("fbgemm-gpu-genai", "1.9.0", cuda="12.8").requires
    assert "nvidia-nccl-cu13" in step_of("mslk", "1.0.0", cuda="13.0").requires
    assert "PRODWHEELS_INCLUDES" not in step_of("mslk", "1.1.0").cmake


def test_nccl_is_the_users_or_else_the_venvs(tmp_path):
    module = step_of("fbgemm-gpu-genai", "1.9.0").cmake["PRODWHEELS_INCLUDES"]
    write_files(tmp_path, {"find.cmake": f'include("{module}")\nmessage("${{NCCL_LIBRARIES}}")'})
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    find = (need("cmake"), f"-DPRODWHEELS_PYTHON={tmp_path}/venv/bin/python", "-P", "find.cmake")
    assert "Set NCCL_ROOT" in " ".join(run(*find, cwd=tmp_path, status=1).stderr.split())

    files = {"include/nccl.h": "", "lib/libnccl.so.2": ""}
    wheel = write_files(next(tmp_path.glob("venv/lib/*/site-packages")) / "nvidia/nccl", files)
    assert run(*find, cwd=tmp_path).stderr.strip() == str(wheel / "lib/libnccl.so.2")
    own = write_files(tmp_path / "my nccl", files)
    found = run(*find, cwd=tmp_path, env={"NCCL_ROOT": str(own)}).stderr
    assert found.strip() == str(own / "lib/libnccl.so.2")


@pytest.mark.parametrize(("targets", "switch"), [("gfx942,gfx950", "1"), ("gfx90a", "0")])
def test_mslk_compiles_its_attention_only_where_gfx942_is_a_target(targets, switch):
    assert step_of("mslk", "1.1.0", targets, rocm="7.2.4").env["MSLK_BUILD_HIP_FMHA"] == switch


@pytest.mark.parametrize(("setup", "project"), [("python/setup.py", "python"), ("setup.py", ".")])
def test_tritons_project_is_found_in_either_layout(tmp_path, setup, project):
    files = {setup: "", "pyproject.toml": "", "python/triton/__init__.py": "__version__ = '3.3.1'"}
    checkout = read_checkout(load_recipe("triton"), write_files(tmp_path, files))
    assert (checkout.project_dir, checkout.version) == (project, "3.3.1")


def test_the_matrix_is_one_line_with_a_job_for_each_variant(tmp_path):
    words = ("plan", "canary", "--targets", "gfx90a:xnack-;gfx94X-dcgpu;9.0a+PTX;cpu", "--matrix")
    (line,) = prodwheels(*words, "--work-dir", tmp_path).stdout.splitlines()
    matrix = json.loads(line)

    assert list(matrix) == ["include"]
    assert {job["backend"]: parse_targets(job["targets"]) for job in matrix["include"]} == {
        "rocm": parse_targets("gfx90a:xnack- gfx942"),
        "cuda": parse_targets("9.0a+PTX"),
        "cpu": parse_targets("cpu"),
    }


@pytest.mark.parametrize(
    ("recipe", "version", "env", "fetched"),
    [
        ("triton", "3.8.0", {}, ["LLVM", "nlohmann's", "NVIDIA's"]),
        ("triton", "3.8.0", {"LLVM_SYSPATH": "/llvm", "JSON_SYSPATH": "/usr"}, ["NVIDIA's"]),
        ("torchaudio", "2.8.0", {}, ["FFmpeg's"]),
        ("torchaudio", "2.8.0", {"FFMPEG_ROOT": "/ffmpeg", "BUILD_SOX": "1"}, ["SoX's"]),
        ("torchaudio", "2.9.0", {}, []),
    ],
)
def test_the_plan_lists_what_the_build_would_download(recipe, version, env, fetched):
    downloads = step_of(recipe, version, user_env=env).downloads
    assert [d.download.name.split()[0] for d in downloads if not d.supplied_by] == fetched
