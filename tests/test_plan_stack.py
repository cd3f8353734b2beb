"""The recipes around torch, and the plan as a CI matrix."""

import json

import pytest

from prodwheels.errors import InputError
from prodwheels.recipe import load_recipe
from prodwheels.source import read_checkout
from prodwheels.targets import parse_targets
from support.planning import plan_for, write_files
from support.tools import prodwheels

STACK = {
    "apex": "1.14.0",
    "fbgemm-gpu-genai": "1.9.0",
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
    assert all(step.recipe.depends == ("torch",) for step in list(rocm.values())[2:])
    assert rocm["triton"].env["TRITON_WHEEL_VERSION_SUFFIX"] == "+rocm7.14.0"
    assert "--config-setting=--build-option=--cuda_ext" in rocm["apex"].command
    assert [v["torchvision"].env["FORCE_CUDA"] for v in (rocm, cuda, cpu)] == ["1", "1", "0"]
    assert [v["torchaudio"].env["USE_CUDA"] for v in (rocm, cuda, cpu)] == ["0", "1", "0"]
    assert rocm["torchvision"].env["PYTORCH_ROCM_ARCH"] == "gfx942"
    assert rocm["fbgemm-gpu-genai"].env["BUILD_ROCM_VERSION"] == "7.14.0"


def test_standalone_genai_reaches_hopper_in_its_specific_form():
    (step,) = plan_for({"fbgemm-gpu-genai": "1.9.0"}, "8.0,Hopper,9.0a,10.0").variants[0].steps
    assert step.env["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0a;10.0a"
    assert step.features["fbgemm-genai"].enabled


@pytest.mark.parametrize("targets", ["gfx942,gfx1100", "gfx1100"])
def test_standalone_genai_refuses_a_target_that_it_has_no_kernels_for(targets):
    with pytest.raises(InputError, match="fbgemm-gpu-genai cannot be built for gfx1100"):
        plan_for({"fbgemm-gpu-genai": "1.9.0"}, targets)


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
