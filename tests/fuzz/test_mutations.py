"""The fuzz targets, on a fixed series of mutations."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.targets import Fuzzing

EXTREMES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\1\0\0\0", b"\xff\xff", b"\n", b"/../"]


@pytest.fixture(scope="module")
def fuzzing(tmp_path_factory):
    return Fuzzing(tmp_path_factory.mktemp("fuzzing"))


@pytest.mark.parametrize(("target", "count"), [("archive", 300), ("binary", 300), ("member", 60)])
def test_only_our_own_errors_come_out(fuzzing, target, count):
    @settings(max_examples=count, deadline=None, derandomize=True, database=None)
    @given(st.data())
    def run(data):
        seed = fuzzing.seeds[target][data.draw(st.integers(0, len(fuzzing.seeds[target]) - 1))]
        # Most of a small library is padding, where a change would prove nothing.
        places = [at for at in range(1, len(seed)) if any(seed[at - 1 : at + 4])]
        mutated = bytearray(seed)
        for _ in range(data.draw(st.integers(0, 4))):
            at = places[data.draw(st.integers(0, len(places) - 1))]
            value = data.draw(st.sampled_from(EXTREMES) | st.binary(min_size=1, max_size=8))
            mutated[at : at + len(value)] = value
        getattr(fuzzing, target)(bytes(mutated))

    run()
