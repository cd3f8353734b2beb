"""GPU code outside the two usual sections: in files of its own, and among a library's data."""

import io
import struct

import pytest

from prodwheels.binary import ParseBudget, Region, read_code_object, read_fatbins
from prodwheels.scan import embedded, scan_library, scan_wheel
from support.gpu_code import code_object, compressed, cuda_fatbin, embedding, hip_bundle
from support.native import compile_library, make_wheel
from support.tools import prodwheels

CODES = ("sm_80", "sm_90a", "sm_100f", "compute_80")


def bare(name):
    """The cubin or the PTX that nvcc wrote into a fat binary."""
    (entries,) = read_fatbins(Region.whole(io.BytesIO(cuda_fatbin(*CODES))))
    return next(b"".join(entry.chunks()) for entry in entries if entry.target == name)


def target_of(data):
    return read_code_object(Region.whole(io.BytesIO(data)), ParseBudget(0)).target


@pytest.mark.parametrize("name", CODES)
def test_a_loose_file_tells_its_target(tmp_path, name):
    path = tmp_path / ("kernel.ptx" if name.startswith("compute") else "kernel.cubin")
    path.write_bytes(bare(name))
    contents = scan_library(path)
    assert [data.code.counts for data in contents.kernel_data] == [{name: 1}]
    assert contents.backends == {"cuda"}


@pytest.mark.parametrize(("flags", "name"), [(0x500550, "sm_80"), (0x5A0D5A, "sm_90a")])
def test_a_cubin_of_cuda_12_and_before(flags, name):
    data = bytearray(bare("sm_80"))
    data[8] = 7
    struct.pack_into("<I", data, 48, flags)
    assert target_of(data) == name


@pytest.mark.parametrize("name", ["gfx90a", "gfx1030", "gfx90a:sramecc+:xnack-"])
def test_an_amd_code_object_tells_its_target(name):
    bundle = hip_bundle(name)
    assert target_of(bundle[bundle.index(b"\x7fELF") :]) == name


def test_code_for_an_unknown_gpu_is_announced(tmp_path):
    data = bytearray(code_object())
    data[48] = 0xFE
    (tmp_path / "k.hsaco").write_bytes(data)
    (unread,) = scan_library(tmp_path / "k.hsaco").unread
    assert "unknown AMD GPU" in unread.message
    assert not unread.damaged


def test_a_wheel_of_cubins_is_for_their_vendor(tmp_path):
    files = {f"k/cubins/{name}/k.cubin": bare(name) for name in ("sm_80", "sm_90a")}
    wheel = make_wheel(tmp_path, "k", files | {"k/song.ptx": "no PTX at all"})
    assert scan_wheel(wheel).variant.backends == {"cuda"}
    lines = prodwheels("inspect", wheel).stdout.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["k/cubins", "sm_80", "sm_90a"]
    assert lines[3] == "backend: cuda"


def test_a_sample_ties_a_wheel_to_no_vendor(tmp_path):
    files = {"k/libk.so": compile_library(tmp_path / "libk.so"), "k/data/k.cubin": bare("sm_80")}
    assert not scan_wheel(make_wheel(tmp_path, "k", files)).variant.backends


@pytest.mark.parametrize("window", [1 << 20, 61])
def test_code_among_a_librarys_data(tmp_path, monkeypatch, window):
    monkeypatch.setattr(embedded, "_WINDOW", window)
    fatbin, bundle = cuda_fatbin(*CODES), hip_bundle("gfx1030")
    blobs = [fatbin, fatbin, b"odd" + bare("sm_90a"), bare("compute_80") + b"\0"]
    blobs += [bundle, compressed(bundle), code_object()]
    (binary,) = scan_library(embedding(tmp_path / "libk.so", ".rodata", blobs)).binaries
    expected = {"sm_80": 2, "sm_90a": 3, "sm_100f": 2, "compute_80": 3, "gfx1030": 2, "gfx90a": 1}
    assert binary.to_json()["embedded_code_objects"] == expected
    assert not binary.code_objects


def test_magic_numbers_alone_are_neither_code_nor_damage(tmp_path):
    host = compile_library(tmp_path / "libhost.so").read_bytes()
    blobs = [b"\x50\xed\x55\xba\1\0\x10\0" + b"\xff" * 8, b"__CLANG_OFFLOAD_BUNDLE__" + b"\xff" * 8]
    blobs += [b"CCOB", b".version %d.%d\n.target sm_%d\0", host]
    contents = scan_library(embedding(tmp_path / "libk.so", ".rodata", blobs))
    assert (contents.backends, contents.faults()) == ({"cpu"}, [])


def test_large_data_is_searched_if_the_library_opens_the_driver(tmp_path):
    opens = 'void *dlopen(const char *, int); void *f() { return dlopen("libcuda.so.1", 1); }'
    blobs = [bytes(3 << 20), cuda_fatbin(*CODES)]
    library = embedding(tmp_path / "libk.so", ".kernels", blobs, source=opens)
    assert set(scan_library(library).binaries[0].embedded_code.counts) == set(CODES)
