import tracemalloc

import pytest

from prodwheels.recipe import Evidence, feature_evidence
from prodwheels.scan import bundled_evidence, scan_wheel
from prodwheels.scan.evidence import Rule
from prodwheels.scan.search import find_all, library_names
from support.gpu_code import compressed, hip_bundle, hip_library, kpack
from support.native import compile_library, make_wheel
from support.tools import prodwheels, prodwheels_json


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    bundle = hip_bundle("gfx90a", "gfx1030")
    return hip_library(
        folder / "libtorch_cpu.so",
        bundle,
        compressed(bundle),
        source='const char *flags = "-DUSE_KINETO";',
        needs=[compile_library(folder / "libroctracer64.so.4")],
        flags=["-Wl,--disable-new-dtags,-rpath,$ORIGIN"],
    )


def test_inspect_a_wheel(tmp_path, library):
    files = {
        "torch/lib/libtorch_cpu.so": library,
        "torch/rocblas/TensileLibrary_lazy_gfx90a.dat": "12345",
        "torch/.kpack/torch_gfx942.kpack": kpack({"lib/libx.so#0": {"gfx942": 7}}),
    }
    data = prodwheels_json("inspect", make_wheel(tmp_path, "torch", files))
    (binary,) = data["binaries"]
    assert (binary["path"], binary["soname"]) == ("torch/lib/libtorch_cpu.so", "libtorch_cpu.so")
    assert (binary["needed"][0], binary["rpath"]) == ("libroctracer64.so.4", ["$ORIGIN"])
    assert binary["code_objects"] == {"gfx90a": 2, "gfx1030": 2}
    assert (data["features"], data["backends"]) == (["kineto"], ["rocm"])
    assert {found["path"]: found["code_sizes"] for found in data["kernel_data"]} == {
        "torch/rocblas": {"gfx90a": 5},
        "torch/.kpack/torch_gfx942.kpack": {"gfx942": 7},
    }


def test_inspect_a_library(library):
    text = prodwheels("inspect", library, "--targets", "gfx90a,gfx942").stdout
    assert "gfx90a    2 code objects" in text
    assert text.split()[-2:] == ["yes", "NO"]


@pytest.mark.parametrize(
    ("name", "content", "status", "words"),
    [
        ("a-1-py3-none-any.whl", b"<html>", 2, "a-1-py3-none-any.whl"),
        ("liba.so", b"", 2, "neither an ELF file nor GPU code"),
        ("liba.so", b"\x7fELF\2\1\1" + bytes(20), 1, "cut short"),
    ],
)
def test_inspect_bad_input(tmp_path, name, content, status, words):
    (tmp_path / name).write_bytes(content)
    result = prodwheels("inspect", tmp_path / name, status=status)
    assert words in result.stdout + result.stderr


def test_inspect_of_a_library_imports_nothing_slow(library):
    result = prodwheels("inspect", library, env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "prodwheels.scan.file" in imported
    assert imported.isdisjoint({"pydantic", "rich", "packaging", "prodwheels.archive"})
    assert "features: kineto" in result.stdout


def test_the_bundled_evidence_is_that_of_the_recipes():
    assert {name: set(rules) for name, rules in bundled_evidence().items()} == {
        name: {Rule(**rule.model_dump()) for rule in rules}
        for name, rules in feature_evidence().items()
    }


def test_a_shallow_scan_reads_only_the_dynamic_section(tmp_path, library):
    wheel = make_wheel(tmp_path, "app", {"app/any-name": library, "app/text.so": "INPUT(x)"})
    (binary,) = scan_wheel(wheel, deep=False).binaries
    assert binary.elf.soname == "libtorch_cpu.so"
    assert (binary.code_objects, binary.symbols) == ({}, None)


def test_a_large_member_is_scanned_in_little_memory(tmp_path, library):
    padded = library.read_bytes() + bytes(48 << 20) + b"needle" + bytes(3 << 20)
    wheel = make_wheel(tmp_path, "app", {"app/libk.so": padded})
    tracemalloc.start()
    report = scan_wheel(wheel, evidence={"found": [Evidence(library="*", text=["needle"])]})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report.features, report.faults()) == (("found",), [])
    assert report.binaries[0].size == len(padded)
    assert peak < 12 << 20


@pytest.mark.parametrize("size", [1, 3, 7, 100])
def test_strings_are_found_across_chunks(size):
    data = b"xx-DUSE_KINETO\0/opt/lib/libsmi.so\0libsmi.so.7\0no libz.so\0notlibq.so\0"
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert find_all(chunks, ["-DUSE_KINETO", "absent"]) == {"-DUSE_KINETO"}
    assert library_names(chunks) == {"libsmi.so", "libsmi.so.7"}
