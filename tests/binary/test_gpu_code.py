import io
import struct
import tracemalloc

import pytest
import zstandard

from prodwheels.binary import (
    FormatError,
    Region,
    UnsupportedFormat,
    kernel_data_name,
    read_bundles,
    read_fatbins,
    read_kpack,
)
from prodwheels.scan import scan_library
from support.gpu_code import (
    KERNEL,
    code_object,
    compressed,
    cuda_fatbin,
    hip_bundle,
    hipcc,
    kpack,
    relabelled_bundle,
)
from support.toolchains import cuda_toolchain
from support.tools import need, run


def region(data):
    return Region.whole(io.BytesIO(data))


def test_bundle_agrees_with_clang_offload_bundler(tmp_path):
    data = hip_bundle("gfx90a", "gfx1030")
    (tmp_path / "bundle").write_bytes(data)
    bundler = (need("clang-offload-bundler-15"), "--type=o", "--input=bundle")
    (bundle,) = read_bundles(region(data))
    listed = run(*bundler, "--list", cwd=tmp_path).stdout.split()
    assert sorted(entry.id for entry in bundle.entries) == sorted(listed)
    assert sorted(entry.target for entry in bundle.entries) == ["", "gfx1030", "gfx90a"]
    for entry in bundle.entries[1:]:
        run(*bundler, "--unbundle", f"--targets={entry.id}", "--output=code", cwd=tmp_path)
        assert b"".join(bundle.entry_chunks(entry)) == (tmp_path / "code").read_bytes()


def test_library_linked_by_hipcc_has_a_bundle_for_each_source(tmp_path):
    sources = [tmp_path / f"{name}.hip" for name in "ab"]
    for source in sources:
        source.write_text(f"__attribute__((device)) int {source.stem} = 1;")
    targets = ("--offload-arch=gfx90a:xnack-", "--offload-arch=gfx1030")
    hipcc("-shared", "-fPIC", "-nogpuinc", "-nogpulib", *targets, *sources, "-o", tmp_path / "k.so")
    (binary,) = scan_library(tmp_path / "k.so").binaries
    assert binary.code_objects == {"gfx90a:xnack-": 2, "gfx1030": 2}
    assert binary.backends == {"rocm"}


@pytest.mark.parametrize("method", ["zlib", "zstd"])
@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("padding", [0, 5000])
def test_compressed_and_plain_bundles_share_a_section(version, method, padding):
    # The magic inside the code must not be taken for the start of another bundle.
    code = code_object() + b"CCOB__CLANG_OFFLOAD_BUNDLE__" * 9000
    plain = relabelled_bundle("gfx9-4-generic", "gfx90a:sramecc+:xnack-", code=code)
    packed = compressed(plain, version, method)
    bundles = list(read_bundles(region(bytes(padding).join((packed, plain, packed)))))
    assert [(b.version, b.size) for b in bundles] == [
        (version, len(packed)),
        (0, len(plain)),
        (version, len(packed)),
    ]
    for bundle in bundles:
        assert [e.target for e in bundle.entries] == [
            "",
            "gfx9-4-generic",
            "gfx90a:sramecc+:xnack-",
        ]
        assert b"".join(bundle.chunks()) == plain
        assert b"".join(bundle.entry_chunks(bundle.entries[2])) == code


@pytest.mark.parametrize(
    ("damage", "error"),
    [
        (lambda data: data[:-1], FormatError),
        (lambda data: data[:24] + struct.pack("<Q", 1 << 60) + data[32:], FormatError),
        (lambda data: compressed(data)[:-9], FormatError),
        (lambda data: compressed(data, 1, "zlib")[:-9], FormatError),
        (lambda data: compressed(data)[:24].ljust(9999, b"x"), FormatError),
        (lambda data: b"CCOB\x09\0" + compressed(data)[6:], UnsupportedFormat),
        (lambda data: b"CCOB\2\0\7\0" + compressed(data)[8:], UnsupportedFormat),
        (lambda data: data + b"random bytes", UnsupportedFormat),
    ],
)
def test_unreadable_bundles_are_refused(damage, error):
    with pytest.raises(error):
        list(read_bundles(region(damage(relabelled_bundle("gfx90a")))))


def test_a_bomb_is_listed_and_read_in_little_memory():
    size, stream = 256 << 20, zstandard.ZstdCompressor().compressobj()
    data = stream.compress(relabelled_bundle("gfx90a").ljust(1 << 20, b"\0"))
    data += b"".join(stream.compress(bytes(1 << 20)) for _ in range(255)) + stream.flush()
    bomb = b"CCOB" + struct.pack("<HHQQ8x", 3, 1, 32 + len(data), size) + data
    tracemalloc.start()
    (bundle,) = read_bundles(region(bomb))
    assert sum(map(len, bundle.chunks())) == size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_fatbin_entries_under_each_compression(mode):
    codes = ("sm_90a", "sm_100f", "compute_80")
    flags = (f"--compress-mode={mode}", *(["-Xfatbin=-compress-all"] if mode != "none" else []))
    data = cuda_fatbin(*codes, flags=flags)
    first, second = read_fatbins(region(data + bytes(16) + data))
    assert sorted(entry.target for entry in second) == sorted(codes)
    assert (sum(entry.size for entry in first) < len(data)) == (mode == "none")
    for entry in first:
        code = b"".join(entry.chunks())
        assert len(code) == entry.size
        assert KERNEL.encode() in code
        assert code.startswith(b"\x7fELF") == entry.target.startswith("sm_")


def test_library_linked_by_nvcc(tmp_path):
    toolchain = cuda_toolchain(tmp_path)
    (tmp_path / "k.cu").write_text("__global__ void kernel(int *value) { *value = 1; }")
    flags = ("-shared", "-Xcompiler=-fPIC", "-cudart=none", "-gencode=arch=compute_90,code=sm_90")
    run(toolchain.compiler, *flags, "k.cu", "-o", "k.so", cwd=tmp_path, env=toolchain.env)
    (binary,) = scan_library(tmp_path / "k.so").binaries
    # The link step adds a cubin with no kernel, which is counted but is no source file.
    assert binary.code_objects["sm_90"] >= 1
    assert binary.code.fat_binaries == {frozenset(["sm_90"]): 1}


def test_kpack_table():
    contents = {"lib/libx.so#0": {"gfx942": 7, "gfx950": 9}, "lib/libx.so#1": {"gfx942": 1}}
    assert read_kpack(region(kpack(contents))) == contents
    with pytest.raises(FormatError):
        read_kpack(region(kpack(contents)[:-5]))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("p/rocblas/library/TensileLibrary_lazy_gfx90a.dat", ("p/rocblas/library", "gfx90a")),
        ("p/library/Kernels.so-000-gfx90a-xnack-.hsaco", ("p/library", "gfx90a:xnack-")),
        ("p/library/gfx1201/TensileLibrary_x_gfx1201.co", ("p/library", "gfx1201")),
        ("p/library/extop_gfx11-generic.co", ("p/library", "gfx11-generic")),
        ("p/miopen/db/gfx90a68.HIP.fdb.txt", ("p/miopen/db", "gfx90a")),
        ("p/miopen/db/gfx942130.kdb", ("p/miopen/db", "gfx942")),
        ("p/miopen/db/gfx1030_36.db", ("p/miopen/db", "gfx1030")),
        ("p/aotriton.images/amd-gfx11xx/flash/a.aks2", ("p/aotriton.images", "gfx11xx")),
        ("p/aotriton.images/amd-gfx120x/flash/a.aks2", ("p/aotriton.images", "gfx120x")),
        ("p/include/ck/gemm_gfx950.hpp", None),
        ("_rocm_sdk_libraries_gfx90a/library/TensileLibrary_fallback.dat", None),
    ],
)
def test_kernel_data_names(path, expected):
    assert kernel_data_name(path) == expected
