"""Whatever is done to a file, reading it ends in a report or in one of our own errors."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prodwheels.binary import FormatError
from prodwheels.recipe import Evidence
from prodwheels.scan.file import scan_file
from support import gpu_code

RULES = {"feature": [Evidence(library="*", kernel=["never there"])]}
EXTREMES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\1\0\0\0", b"\xff\xff", b"\x80"]


@pytest.fixture(scope="module", params=["hip", "cuda", "split", "kpack", "bundle"])
def sample(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "libk.so"
    source = 'void *dlopen(const char *, int); void *f(void) { return dlopen("liba.so", 2); }'
    bundle = gpu_code.relabelled_bundle("gfx90a")
    if request.param == "hip":
        packed = [gpu_code.compressed(bundle, 1, "zlib"), gpu_code.compressed(bundle, 1)]
        return gpu_code.hip_library(path, bundle, *packed, source=source).read_bytes()
    if request.param == "cuda":
        fatbin = gpu_code.cuda_fatbin("sm_80", "compute_80")
        return gpu_code.cuda_library(path, fatbin, source=source).read_bytes()
    if request.param == "split":
        reference = gpu_code.kpack_reference("libk.so", "../.kpack/k_@GFXARCH@.kpack")
        return gpu_code.embedding(path, ".rocm_kpack_ref", [reference]).read_bytes()
    if request.param == "kpack":
        return gpu_code.kpack({"libk.so#0": {"gfx90a": 1, "gfx942": 2}})
    return gpu_code.compressed(bundle, 3)


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_mutated_files(sample, data):
    # Most of a small library is padding, where a change would prove nothing.
    places = [offset for offset in range(0, len(sample), 2) if any(sample[offset : offset + 8])]
    mutated = bytearray(sample)
    for _ in range(data.draw(st.integers(1, 6))):
        offset = places[data.draw(st.integers(0, len(places) - 1))]
        value = data.draw(st.sampled_from(EXTREMES) | st.binary(min_size=1, max_size=8))
        mutated[offset : offset + len(value)] = value
    length = data.draw(st.none() | st.integers(0, len(sample)))

    contents = scan_file(io.BytesIO(mutated[:length]), "libk.so", evidence=RULES, deep=True)

    assert contents.binaries or contents.kernel_data or contents.faults()
    for binary in contents.binaries:
        try:
            names = [symbol.name for symbol in binary.symbols.exported()] if binary.symbols else []
        except FormatError:
            continue
        assert len(names) <= len(sample)
