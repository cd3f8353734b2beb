"""Choosing a target, with stand-ins for the driver's topology and for offload-arch."""

import json

import pytest

from sdk.kit import write

GFX90A, GFX942, GFX1100 = 90010, 90402, 110000
FAMILY = """
from rocm_sdk._dist_info import determine_target_family
result = raised(determine_target_family) or determine_target_family()
"""
DOCTOR = """
import contextlib, io
from rocm_sdk.__main__ import main
with contextlib.redirect_stdout(io.StringIO()) as printed:
    result = main(["doctor", "--json"]), printed.getvalue()
"""


@pytest.fixture
def on_machine(tmp_path):
    def evaluate(environment, code, nodes=(), offload_arch="exit 1", **env):
        nodes = {0: 0, **dict(nodes)}  # The first node is the CPU.
        files = {f"{n}/properties": f"gfx_target_version {v}\n" for n, v in nodes.items()}
        write(tmp_path / "nodes", files)
        write(tmp_path, {"bin/offload-arch": f"#!/bin/sh\n{offload_arch}\n"}, 0o755)
        setup = f"""
from rocm_sdk import _gpus
_gpus.TOPOLOGY = type(_gpus.TOPOLOGY)("{tmp_path}/nodes")
os.environ["PATH"] = "{tmp_path}/bin:" + os.environ["PATH"]
"""
        return environment.evaluate(setup + code, **env)

    return evaluate


@pytest.mark.parametrize(
    ("nodes", "chosen"),
    [
        ({2: GFX942, 10: GFX90A}, "gfx942"),
        ({2: GFX90A, 10: GFX942}, "gfx90a"),
        ({1: GFX1100, 2: GFX942}, "gfx942"),
        ({1: GFX1100}, "gfx90a"),
        ({}, "gfx90a"),
    ],
)
def test_the_first_gpu_that_the_sdk_serves_is_chosen(installed, on_machine, nodes, chosen):
    assert on_machine(installed, FAMILY, nodes) == chosen


def test_offload_arch_is_asked_when_the_driver_says_nothing(installed, on_machine):
    both = "echo gfx942:xnack-; echo gfx90a"
    assert on_machine(installed, FAMILY, offload_arch=both) == "gfx942"


def test_detection_that_hangs_is_given_up(installed, on_machine):
    code = "_gpus.TIMEOUT_SECONDS = 0.2" + FAMILY
    assert on_machine(installed, code, offload_arch="echo gfx942; sleep 600") == "gfx90a"


def test_the_variable_beats_detection(installed, on_machine):
    nodes = {1: GFX90A}
    assert on_machine(installed, FAMILY, nodes, ROCM_SDK_TARGET_FAMILY="gfx942") == "gfx942"
    error = on_machine(installed, FAMILY, nodes, ROCM_SDK_TARGET_FAMILY="gfx1100")
    assert error.startswith("ValueError: This SDK has no code for gfx1100")


def test_a_gpu_counts_as_what_the_runtime_is_told_it_is(installed, on_machine):
    env = {"HSA_OVERRIDE_GFX_VERSION": "9.4.2"}
    assert on_machine(installed, FAMILY, {1: GFX90A}, **env) == "gfx942"


def test_doctor_names_a_gpu_with_no_kernels(own, sdk, on_machine):
    own.remove("rocm_sdk_device_gfx942-*")
    status, printed = on_machine(own, DOCTOR, {1: GFX90A, 2: GFX942, 3: GFX1100})
    report = json.loads(printed)
    assert (status, report["gpus"]) == (1, ["gfx90a", "gfx942", "gfx1100"])
    assert [problem["fix"] for problem in report["problems"]] == [
        f"pip install rocm-sdk-device-gfx942=={sdk.report['version']}",
        "Install an SDK made with: prodwheels sdk --targets gfx1100",
    ]
