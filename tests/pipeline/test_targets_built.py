"""The targets asked for are the targets built."""

from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from prodwheels.binary import Elf
from prodwheels.errors import ProdwheelsError
from prodwheels.pipeline import BuildOptions, evidence
from prodwheels.pipeline.context import Context
from prodwheels.scan import scan_wheel
from prodwheels.wheelset.contents import Binary, GpuCode
from support.building import write
from support.planning import plan_for, torch_step
from support.toolchains import cuda_toolchain
from support.tools import need, prodwheels_json

BACKEND = """
import subprocess, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    subprocess.run([{ninja!r}], check=True)
    with zipfile.ZipFile(folder + "/app-1.0-py3-none-linux_x86_64.whl", "w") as wheel:
        wheel.write("libk.so", "app/libk.so")
        wheel.writestr("app/__init__.py", "")
        info = "app-1.0.dist-info/"
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1.0\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-linux_x86_64\\n")
        wheel.writestr(info + "RECORD", "".join(
            f"{{name}},sha256={{digest(wheel.read(name))}},{{len(wheel.read(name))}}\\n"
            for name in wheel.namelist()
        ) + info + "RECORD,,\\n")
    return "app-1.0-py3-none-linux_x86_64.whl"
def digest(data):
    import base64, hashlib
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
"""
NINJA = """
rule cuda
  command = $$CUDA_HOME/bin/nvcc -arch=sm_80 -Xcompiler -fPIC -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule link
  command = c++ -shared $in -o $out -L$$CUDA_HOME/lib64 -lcudart
build k.o: cuda k.cu
build libk.so: link k.o
"""


def test_hard_coded_flags_neither_add_nor_lose_a_target(tmp_path):
    cuda_toolchain(tmp_path)
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
        'backend-path = ["."]\n[project]\nname = "app"\nversion = "1.0"',
        "backend.py": BACKEND.format(ninja=need("ninja")),
        "build.ninja": NINJA,
        "k.cu": "__global__ void twice(int *value) { *value *= 2; }",
    }
    write(tmp_path / "app", files)

    def build(target):
        folders = ("--work-dir", tmp_path / "work", "--output-dir", tmp_path / "out")
        result = prodwheels_json("build", tmp_path / "app", "--targets", target, *folders)
        (wheel,) = (Path(name) for name in result["wheels"] if "/app-" in name)
        (said,) = (f["message"] for f in result["findings"] if f["code"] == "flags-replaced")
        return set(scan_wheel(wheel).binaries[0].code_objects), said

    code, said = build("sm_90")
    assert code == {"sm_90"}
    assert "for sm_80, compute_80, were replaced with flags for sm_90 in k.cu" in said
    assert build("sm_90") == (code, said)
    # No command that ninja knows has changed.
    assert build("sm_120")[0] == {"sm_120"}


def step_for(targets, recipe="canary"):
    plan = plan_for({recipe: "1.0"}, targets, cuda="13.0", rocm="7.2.0", user_env={"CXX": "cc"})
    return plan.variants[0].steps[0]


def test_each_build_system_gets_the_list_in_its_own_spelling():
    step = step_for("sm_80,sm_90a+PTX")
    assert step.env["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0a+PTX"
    assert step.env["CUDAARCHS"] == step.cmake["CMAKE_CUDA_ARCHITECTURES"] == "80-real;90a"
    step = step_for("gfx90a:xnack-,gfx942")
    assert step.env["HCC_AMDGPU_TARGET"] == "gfx90a:xnack-,gfx942"
    assert step.env["PYTORCH_ROCM_ARCH"] == step.cmake["GPU_TARGETS"] == "gfx90a:xnack-;gfx942"
    assert step.cmake["CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit"] == "ON"


@pytest.mark.parametrize(
    ("target", "on"), [("sm_90", "FORCE_CUDA"), ("gfx942", "FORCE_CUDA"), ("cpu", "FORCE_ONLY_CPU")]
)
@pytest.mark.parametrize("exported", [{}, {"FORCE_CUDA": "1", "FORCE_ONLY_CPU": "1"}])
def test_a_switch_that_is_off_is_not_set_at_all(tmp_path, target, on, exported):
    plan = plan_for({"canary": "1.0"}, target, cuda="13.0", rocm="7.2.0", user_env=exported)
    context = Context(plan.request, plan.variants[0], BuildOptions(tmp_path), Mock())
    env = context.env(plan.steps[0])
    assert {name: env[name] for name in env if name.startswith("FORCE_")} == {on: "1"}


@pytest.mark.parametrize("targets", ["sm_90", "gfx942", "cpu"])
def test_a_recipe_that_manages_its_targets_gets_the_real_compiler_and_no_more(targets):
    step = torch_step("2.9.0", targets, cuda="12.8", rocm="7.2.0")
    settings = {**step.env, **step.runner_env, **step.cmake}
    assert not any(".toolchains" in value for value in settings.values())
    assert not {"FORCE_CUDA", "CUDAARCHS", "GPU_TARGETS", "CMAKE_CUDA_COMPILER"} & {*settings}


@pytest.fixture
def verify(tmp_path, monkeypatch):
    """Judge a wheel whose libraries have this code, after compiles that left these lines."""

    def call(targets, *libraries, record=(), log=()):
        plan = plan_for({"canary": "1.0"}, targets, cuda="13.0", rocm="7.2.0", work_dir=tmp_path)
        context = Context(plan.request, plan.variants[0], BuildOptions(tmp_path), Mock())
        step, binaries = plan.steps[0], []
        for number, codes in enumerate(libraries):
            binaries.append(Binary(f"lib{number}.so", 0, Elf("x86_64", "shared"), code=GpuCode()))
            binaries[-1].code.add([(code, 1) for code in codes.split()])
        report = SimpleNamespace(features={}, binaries=binaries)
        monkeypatch.setattr(evidence, "scan_wheel", lambda *_, **__: report)
        logs = {"targets.log": record, "build.log": log}
        texts = {name: "\n".join(f"prodwheels: {x}" for x in lines) for name, lines in logs.items()}
        write(step.folder.root, {"src/a.cu": "", "src/b.cu": "", "app.whl": "", **texts})
        found = evidence.verify_features(context, step, step.folder.root / "app.whl")
        return {finding.code: finding.message for finding in found}

    return call


@pytest.mark.parametrize(
    ("targets", "libraries"),
    [
        ("sm_90", ["sm_80 compute_80"]),
        ("sm_90", ["compute_90"]),
        ("sm_90", ["sm_90", "compute_80"]),
        ("sm_90+PTX", ["compute_80"]),
        ("gfx942", ["amdgcnspirv"]),
    ],
)
def test_ptx_is_no_substitute_for_machine_code(verify, targets, libraries):
    with pytest.raises(ProdwheelsError, match="does not hold machine code for"):
        verify(targets, *libraries)


@pytest.mark.parametrize(
    ("targets", "code"),
    [("sm_80+PTX,sm_90", "sm_80 compute_80"), ("sm_90", "sm_90a"), ("gfx1100", "gfx11-generic")],
)
def test_code_that_was_asked_for_will_do(verify, targets, code):
    assert verify(targets, code) == {}


def test_code_that_nobody_asked_for_is_reported(verify):
    said = verify("sm_90", "sm_75 sm_90 compute_90", "sm_90a sm_100a")["unasked-targets"]
    assert "code for sm_75, sm_100a, which" in said


FAILED = "b.cu: compiled for sm_90 (its flags: sm_90), as it fails for sm_75"


def test_a_file_may_lack_a_target_that_the_project_gives_its_other_files(verify):
    record = ["a.cu: compiled for sm_75 sm_90 (its flags: sm_75 sm_90)", FAILED]
    said = verify("sm_75,sm_90", "sm_75 sm_90", record=record)
    assert said == {"some-targets-only": "canary compiles b.cu only for sm_90, on purpose"}


def test_otherwise_it_has_lost_the_target(verify):
    record = ["a.cu: compiled for sm_75 sm_90 (its flags: sm_90)", FAILED]
    with pytest.raises(ProdwheelsError, match=r"cannot be built for sm_75: b\.cu did not compile"):
        verify("sm_75,sm_90", "sm_75 sm_90", record=record)


def test_a_cache_hit_counts_and_a_removed_or_mended_file_does_not(verify):
    replaced, kept = (
        "compiled for sm_90 (its flags: sm_80)",
        "compiled for sm_90 (its flags: sm_90)",
    )
    record = [f"gone.cu: {replaced}", f"a.cu: {replaced}", f"a.cu: {kept}"]
    said = verify("sm_90", "sm_90", record=record, log=[f"b.cu: {replaced}"])
    assert said["flags-replaced"].endswith("for sm_90 in b.cu")
