"""The torch recipe on checkouts of each shape, and on machines that lack something."""

import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from prodwheels.errors import InputError
from prodwheels.pipeline import BuildOptions, preflight
from prodwheels.pipeline.context import Context
from prodwheels.pipeline.probes import check_features
from prodwheels.pipeline.source_copy import copy_source
from prodwheels.resources import recipes_dir
from support.native import compile_library
from support.planning import (
    isolate,
    plan_for,
    plan_of_command,
    torch_files,
    torch_step,
    write_files,
)
from support.tools import need, run

NCCL_PIN = {".ci/docker/ci_commit_pins/nccl.txt": "v2.30.7-1"}
KINETO = {"third_party/kineto/libkineto/CMakeLists.txt": ""}


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


def planned(files, targets, *flags, version="2.16.0"):
    write_files(Path("pytorch"), torch_files(version) | files)
    return plan_of_command("plan", "torch", "--source", "pytorch", "--targets", targets, *flags)


def copied(plan):
    """The context and the step, once the step has its copy of the source."""
    options = BuildOptions(plan.request.work_dir / "out")
    context, (step,) = Context(plan.request, plan.variants[0], options, Mock()), plan.steps
    copy_source(context, step)
    return context, step


@pytest.mark.parametrize("place", ["third_party", "torch/csrc/profiler", None])
def test_kineto_is_found_wherever_the_checkout_has_it(place):
    files = {f"{place}/kineto/libkineto/CMakeLists.txt": ""} if place else {}
    _, step = copied(planned(files, "cpu"))
    assert len(preflight.check_files(step)) == (0 if place else 1)


@pytest.mark.parametrize(
    ("version", "logger", "tracer"),
    [
        ("2.10.0", "third_party/kineto/libkineto/src/RocprofLogger.cpp", "rocprofiler-sdk"),
        ("2.12.0a0", "third_party/kineto/libkineto/src/RoctracerLogger.cpp", "roctracer"),
        (
            "2.17.0a0",
            "torch/csrc/profiler/kineto/libkineto/src/RocprofLogger.cpp",
            "rocprofiler-sdk",
        ),
    ],
)
def test_the_tracer_is_the_one_that_the_checkouts_kineto_has(version, logger, tracer):
    (step,) = planned({logger: ""}, "gfx942", version=version).steps
    assert Path(step.features["kineto"].probe.file).stem == tracer


def test_downloads_are_listed_and_can_be_supplied(monkeypatch):
    def downloads(targets, *flags, files=NCCL_PIN):
        (step,) = planned(files, targets, *flags).steps
        return {entry["name"]: entry["supplied_by"] for entry in step.to_json()["downloads"]}

    assert downloads("sm_90", files={}) == {}  # As in 2.6, where NCCL is a submodule.
    assert downloads("sm_90") == {"NCCL": None}
    assert downloads("sm_90", "--feature", "nccl=off") == downloads("gfx1030", "--offline") == {}
    with pytest.raises(InputError, match=r"AOTriton.*set AOTRITON_INSTALLED_PREFIX"):
        downloads("gfx942", "--offline")
    monkeypatch.setenv("AOTRITON_INSTALLED_PREFIX", "/aotriton")
    assert downloads("gfx942", "--offline") == {"AOTriton": "AOTRITON_INSTALLED_PREFIX"}
    monkeypatch.setenv("USE_SYSTEM_NCCL", "0")
    assert downloads("sm_90") == {"NCCL": None}
    monkeypatch.setenv("USE_SYSTEM_NCCL", "1")
    assert downloads("sm_90", "--offline") == {"NCCL": "USE_SYSTEM_NCCL"}


def test_the_plan_knows_which_files_choose_the_nccl_that_is_compiled(monkeypatch):
    (pin,), clone = NCCL_PIN, "third_party/nccl/Makefile"

    def deciding(files):
        ((nccl,),) = (step.downloads for step in planned(files, "sm_90").steps)
        return set(filter(nccl.depends_on, (pin, clone, "third_party/nccl_ep/pin.txt", "setup.py")))

    assert deciding(NCCL_PIN) == {pin, clone}  # The clone may have just been taken away.
    assert deciding({clone: ""}) == {clone}
    monkeypatch.setenv("USE_SYSTEM_NCCL", "1")
    assert deciding({}) == set()


def test_a_clone_of_nccl_that_git_ignores_reaches_the_build():
    clone = {".gitignore": "third_party/nccl\n", "third_party/nccl/Makefile": ""}
    run(need("git"), "init", "pytorch")
    _, step = copied(planned(NCCL_PIN | clone, "sm_90", "--offline"))
    assert (step.folder.source / "third_party/nccl/Makefile").is_file()


def test_a_build_without_what_users_count_on_says_so(tmp_path):
    (warning,) = plan_for({"torch": "2.14.0"}, "cpu", features={"lapack": "off"}).warnings
    assert "without lapack (torch.linalg" in warning
    plan = plan_for({"torch": "2.14.0"}, "sm_90", user_env={"USE_DISTRIBUTED": "0"})
    assert plan.steps[0].env["USE_NCCL"] == "OFF"
    assert "USE_DISTRIBUTED=0" in plan.warnings[0]


def test_an_overlay_that_turns_a_switch_off_keeps_it_off():
    step = torch_step("2.6.0", "sm_90", folders=[recipes_dir() / "overlays/debian"], cuda="12.4")
    assert (step.env["USE_CUDNN"], step.env["USE_NCCL"]) == ("OFF", "OFF")


def test_a_cuda_that_is_too_old_is_refused():
    with pytest.raises(InputError, match=r"CUDA 12\.6"):
        torch_step("2.15.0", "sm_90", cuda="12.4")


def test_the_plan_names_what_each_gpu_usually_lacks():
    step = torch_step("2.16.0", "gfx942,gfx1030", features={"nccl": "on"})
    assert all(line.startswith("gfx1030 will lack") for line in step.absences)
    named = {line.rpartition("(")[2].rstrip(")") for line in step.absences}
    assert {"AOTriton", "Composable Kernel", "hipBLASLt", "hipSPARSELt"} < named
    assert "RCCL" not in named
    required = {name: list(map(str, gpus)) for name, gpus in step.required_parts.items()}
    assert (required["RCCL"], required["Composable Kernel"]) == (["gfx942", "gfx1030"], ["gfx942"])
    assert "AOTriton" not in required


def test_the_preflight_asks_the_checkouts_own_module_for_lapack(tmp_path, monkeypatch):
    module = """find_library(FOUND lapack PATHS "$ENV{LAPACK_HOME}" NO_DEFAULT_PATH)
        set(LAPACK_FOUND ${FOUND})"""
    files = KINETO | {"cmake/Modules/FindLAPACK.cmake": module}

    def problems(*flags):
        return check_features(*copied(planned(files, "cpu", *flags)), "source")

    (problem,) = problems()
    assert problem.message.startswith("lapack cannot be built: found no LAPACK")
    assert problem.fix.endswith("--feature lapack=off.")
    assert problems("--feature", "lapack=off") == []
    monkeypatch.setenv("LAPACK_HOME", str(compile_library(tmp_path / "lib/liblapack.so").parent))
    assert problems() == []
    monkeypatch.delenv("LAPACK_HOME")
    files["cmake/Modules/FindLAPACK.cmake"] = "a_function_of_the_project()"
    assert problems() == []


def test_the_probes_look_wherever_torchs_build_would(tmp_path, monkeypatch):
    files = KINETO | {
        "cmake/Modules/FindLAPACK.cmake": "find_library(LAPACK_FOUND lapack_from_pip)",
        "cmake/Modules/FindCUDNN.cmake": "find_library(CUDNN_FOUND dnn PATHS ${CUDNN_LIBRARY})",
    }

    def missing():
        context, step = copied(
            planned(files, "sm_90", "--feature=kineto=off", "--feature=nccl=off")
        )
        return step, [problem.message.split()[0] for problem in check_features(context, step, "")]

    step, found = missing()
    assert found == ["lapack", "cudnn"]
    run(sys.executable, "-m", "venv", "--without-pip", step.folder.venv)
    compile_library(step.folder.venv / "lib/liblapack_from_pip.so")
    monkeypatch.setenv("CUDNN_LIB_DIR", str(compile_library(tmp_path / "dnn/libdnn.so").parent))
    assert missing()[1] == []


@pytest.mark.parametrize(
    ("project", "said"),
    [
        ("set(USE_LAPACK 0)", "LAPACK"),
        ("set(USE_CUDA ON)\nset(USE_CUDNN ON)\nset(CAFFE2_USE_CUDNN OFF)", "USE_CUDNN"),
        ("set(USE_NCCL OFF)", "USE_NCCL"),
        ("add_custom_target(torch_hip)", "rocSHMEM"),
        ("set(USE_LAPACK 1)\nadd_custom_target(torch_hip)\nadd_custom_target(torch_rocshmem)", ""),
    ],
)
def test_configuring_stops_when_torch_goes_on_without_a_feature(tmp_path, project, said):
    head = "cmake_minimum_required(VERSION 3.19)\nproject(torch NONE)\n"
    include = f'include("{recipes_dir()}/torch/switches.cmake")\n'
    write_files(tmp_path, {"CMakeLists.txt": head + include + project})
    needs = ("-DPRODWHEELS_NEEDS_LAPACK=ON", "-DPRODWHEELS_NEEDS_ROCSHMEM=ON")
    env = {"USE_CUDNN": "ON", "USE_NCCL": "ON"}
    result = run("cmake", "-GNinja", "-B", "out", *needs, cwd=tmp_path, env=env, status=None)
    assert (result.returncode != 0) == bool(said)
    assert not said or f"torch turned off {said}," in result.stderr
