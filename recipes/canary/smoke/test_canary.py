from array import array

import prodwheels_canary as canary
import pytest


def test_one_runtime_is_loaded_for_a_gpu_build_and_none_otherwise():
    assert len(canary.runtime_libraries()) == (0 if canary.BACKEND == "cpu" else 1)


def test_native_code_refuses_buffers_of_unequal_length():
    with pytest.raises(RuntimeError, match="differ in length"):
        canary.saxpy(1, array("f", [1]), array("f", [1, 2]))


@pytest.mark.parametrize(
    "place", ["cpu" if canary.BACKEND == "cpu" else pytest.param("gpu", marks=pytest.mark.gpu)]
)
def test_kernel(place):
    assert canary.device_count(), f"the runtime sees no {place} to run on"
    canary.check_kernel()
