"""What `thin` keeps, as pyelftools, the real loader and parsers of the tests' own read it."""

import hashlib
import json
import random
import sys
from functools import cache
from pathlib import Path

import pytest

from prodwheels import api
from sdk.test_trim import bundles, entries
from support.gpu_code import (
    code_object,
    compressed,
    hip_library,
    relabelled_bundle,
)
from support.native import compile_library, make_wheel
from support.repairing import contents
from support.thinning import LIBRARY, cuda_wheel, kept, split, thin
from support.toolchains import cuda_toolchain
from support.tools import fresh_venv, need, pip_install, prodwheels, run

# The table makes each cubin large enough for its removal to show in the file's size.
KERNELS = """
__attribute__((device)) int table_{n}[8000] = {{{n}, 2, 3}};
__attribute__((global)) void kernel_{n}(int *value) {{ *value *= table_{n}[*value]; }}
static const char text_{n}[] = "host data {n}";
extern "C" int value_{n}() {{ static int calls; return text_{n}[10] - '0' + 10 * ++calls; }}
"""
# Stands in for CUDA's runtime, and keeps what the driver would be handed.
RUNTIME = """
struct wrapper { int magic, version; const char *code, **prelinked; };
const char *registered[8];
static int count;
void *__cudaRegisterFatBinary(struct wrapper *wrapper) {
    registered[count++] = wrapper->code;
    for (int i = 0; wrapper->version == 2 && wrapper->prelinked[i]; i++)
        registered[count++] = wrapper->prelinked[i];
    return wrapper;
}
"""
LOAD = """
import ctypes, json, sys
library = ctypes.CDLL(sys.argv[1])
starts = filter(None, (ctypes.c_void_p * 8).in_dll(library, "registered"))
sizes = {start: 16 + ctypes.c_uint64.from_address(start + 8).value for start in starts}
values = [library.value_1(), library.value_2(), library.value_3(), library.value_1()]
print(json.dumps([values, [ctypes.string_at(*one).hex() for one in sizes.items()]]))
"""


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    """Links three real source files, the last with -rdc, to a runtime that records."""
    folder = tmp_path_factory.mktemp("nvcc")
    nvcc = cuda_toolchain(folder)
    flags = [
        "-Xcompiler=-fPIC",
        "-no-compress",
        "-gencode=arch=compute_80,code=[sm_80,sm_86,sm_90]",
    ]
    for n in (1, 2, 3):
        (folder / f"{n}.cu").write_text(KERNELS.format(n=n))
        run(nvcc.compiler, *flags, "-dc" if n == 3 else "-c", f"{n}.cu", cwd=folder, env=nvcc.env)
    linking = ("-dlink", "--cudadevrt=none", "3.o", "-o", "link.o")
    run(nvcc.compiler, *flags, *linking, cwd=folder, env=nvcc.env)
    objects = sorted(folder.glob("*.o"))
    needed = set(run(need("nm"), "--undefined-only", "-j", *objects).stdout.split())
    calls = {
        n for n in needed if "cuda" in n and "LinkedBinary" not in n and f"*{n}(" not in RUNTIME
    }
    source = RUNTIME + "".join(f"void {name}() {{}}\n" for name in calls)

    @cache
    def linked(*options):
        path = folder / f"lib{hashlib.sha256(repr(options).encode()).hexdigest()[:8]}.so"
        return compile_library(path, source, flags=[*objects, "-lstdc++", *options])

    return linked


def handed_to_driver(library):
    values, registered = json.loads(run(sys.executable, "-I", "-S", "-c", LOAD, library).stdout)
    assert values == [11, 12, 13, 21]
    return [split(bytes.fromhex(one)) for one in registered]


@pytest.mark.parametrize(
    "flags", [(), ("-Wl,-z,pack-relative-relocs",), ("-Wl,-z,noseparate-code",)]
)
def test_a_thinned_library_runs_and_hands_the_driver_the_original_cubins(link, tmp_path, flags):
    whole = link(*flags)
    before = handed_to_driver(whole)
    assert [list(one) for one in before] == [["sm_80", "sm_86", "sm_90"]] * 4
    wheel = make_wheel(tmp_path / "whole", "app", {LIBRARY: whole})
    for targets, names in (("sm_89,sm_90", ["sm_86", "sm_90"]), ("sm_90", ["sm_90"])):
        wheel = thin(wheel, targets).wheel  # The second time, from the thinned wheel.
        (library := tmp_path / "thin.so").write_bytes(contents(wheel)[LIBRARY])
        assert handed_to_driver(library) == [{name: one[name] for name in names} for one in before]
        assert run(need("readelf"), "--all", library).stderr == ""
        assert api.check([wheel], targets=targets).ok
    assert library.stat().st_size < 0.6 * whole.stat().st_size
    run(Path(sys.executable).with_name("patchelf"), "--set-rpath", "/long" * 99, library)
    assert handed_to_driver(library) == [{"sm_90": one["sm_90"]} for one in before]


def test_pip_resolves_the_pins_of_a_thinned_set_and_inputs_stay(tmp_path):
    core = cuda_wheel(tmp_path, "sm_80 sm_90", name="core", version="1.0+cu130")
    pure = make_wheel(core.parent, "front", {"front.py": ""}, metadata=["Requires-Dist: app==2.0"])
    pin = ["Requires-Dist: core==1.0+cu130"]
    cuda_wheel(tmp_path, "sm_80 sm_90", path="b/libb.so", version="2.0", metadata=pin)
    inputs = {path: path.read_bytes() for path in core.parent.iterdir()}
    out = tmp_path / "out"

    said = prodwheels("thin", core.parent, "--targets", "cpu,sm_90", "--output-dir", out).stdout
    assert "keeps sm_90" in said
    assert "unchanged" in said
    assert {path: path.read_bytes() for path in core.parent.iterdir()} == inputs
    assert sorted(path.name for path in out.iterdir()) == [
        "app-2.0-0_thin_sm90-py3-none-linux_x86_64.whl",
        "core-1.0+cu130-0_thin_sm90-py3-none-linux_x86_64.whl",
        pure.name,
    ]
    assert (out / pure.name).read_bytes() == inputs[pure]
    pip_install(fresh_venv(tmp_path / "venv"), "--no-index", "--find-links", out, "front")
    (stamp,) = tmp_path.glob("venv/lib/*/site-packages/core-*.dist-info/WHEEL")
    assert "\nBuild: 0_thin_sm90\n" in stamp.read_text()
    assert api.check([out]).ok
    assert api.check([out], targets="sm_90").ok
    assert not api.check([out], targets="sm_80").ok


def test_each_fat_binary_keeps_its_own_best_code(tmp_path):
    lists = ("sm_80 sm_86 sm_90 compute_90", "sm_86 sm_89", "sm_75 compute_75", "sm_90 sm_100")
    wheel = cuda_wheel(tmp_path, *lists, "sm_75 sm_86 other_86")
    made = thin(wheel, "sm_89")
    assert kept(made) == ["sm_86", "sm_89", "compute_75", "", "sm_75 sm_86 other_86"]
    assert "unknown kind" in made.left_alone[0].reason
    assert made.wheel.read_bytes() == thin(wheel, "8.9").wheel.read_bytes()


def test_check_judges_a_thinned_wheel_for_the_targets_in_its_name(tmp_path):
    made = thin(cuda_wheel(tmp_path, "sm_80 sm_86", "sm_80 sm_86", "sm_80 sm_89"), "sm_89")
    report = api.check([made.wheel], strict=True)
    assert [list(row["targets"]) for row in report.to_json()["coverage"]] == [["sm_89"]]
    assert [found.code for found in report.findings if "target" in found.code] == []


def test_ptx_stays_if_it_is_asked_for(tmp_path):
    wheel = cuda_wheel(tmp_path, "sm_80 sm_90 compute_90")
    assert kept(thin(wheel, "sm_90+PTX")) == ["sm_90 compute_90"]
    assert kept(thin(wheel, "sm_120")) == ["compute_90"]
    with pytest.raises(api.InputError, match="no PTX for sm_80") as refused:
        thin(wheel, "sm_80+PTX")
    assert "or its +PTX" in refused.value.hint


def test_a_family_keeps_the_code_of_its_later_gpus(tmp_path):
    wheel = cuda_wheel(tmp_path, "sm_90 sm_100 sm_103 sm_120")
    made = thin(wheel, "sm_100f")
    assert kept(made) == ["sm_100 sm_103"]
    assert [
        found.code for found in api.check([made.wheel]).findings if "target" in found.code
    ] == []


def test_check_refuses_a_thinned_wheel_for_a_gpu_whose_own_kernels_went(tmp_path):
    made = thin(cuda_wheel(tmp_path, "sm_80", "sm_89"), "sm_80")
    found = api.check([made.wheel], targets="sm_89").findings
    assert [(one.severity, one.message) for one in found if one.code == "missing-target"] == [
        ("error", "it was thinned for sm_80, not for sm_89")
    ]


def test_a_thinned_wheel_is_thinned_again_only_for_its_own_targets(tmp_path):
    first = thin(cuda_wheel(tmp_path, "sm_80 sm_90 sm_100"), "sm_90,sm_100").wheel
    assert kept(thin(first, "sm_100")) == ["sm_100"]
    # What only sm_103 ran would be gone without a trace.
    with pytest.raises(api.InputError, match="was thinned for sm_90, sm_100, not for sm_103"):
        thin(first, "sm_103")


def test_a_wheel_that_is_only_copied_is_told_of_a_thinned_one_beside_it(tmp_path):
    wheel = cuda_wheel(tmp_path, "sm_80 sm_90")
    thin(wheel, "sm_90")
    result = api.thin([wheel], targets="sm_80,sm_90", output_dir=tmp_path / "thin")
    assert not result.wheels[0].is_thinned
    assert "installers choose by build tag" in result.warnings[0]


def test_the_vendors_own_library_keeps_every_earlier_minor_version(tmp_path):
    path = "app/libcublas.so.13"
    wheel = cuda_wheel(tmp_path, "sm_75 sm_80 sm_86 sm_90", path=path)
    result = api.thin([wheel], targets="sm_89", output_dir=tmp_path / "thin")
    assert kept(result.wheels[0], path) == ["sm_80 sm_86"]
    assert "licence" in result.warnings[0]


def test_amd_bundles_and_kernel_files(tmp_path):
    code = code_object() + random.Random(0).randbytes(20000)
    plain = relabelled_bundle(
        "gfx90a:xnack+", "gfx90a:xnack-", "gfx942", "gfx11-generic", code=code
    )
    forms = [plain, compressed(plain, 1, "zlib"), compressed(plain, 2), compressed(plain, 3)]
    staying = ["TensileLibrary_lazy_gfx90a.dat", "TensileLibrary_lazy_gfx1101.dat", "a_gfx11xx.co"]
    leaving = ["TensileLibrary_lazy_gfx942.dat", "b_gfx90a-xnack+.hsaco", "c_gfx1100.kpack"]
    files = {f"app/library/{name}": "data" for name in (*staying, *leaving[:2], "fallback.dat")}
    files |= {"app/library/all.hsaco": plain, LIBRARY: hip_library(tmp_path / "libapp.so", *forms)}
    files[f"app/.kpack/{leaving[2]}"] = "data"
    made = thin(make_wheel(tmp_path / "whole", "app", files), "gfx90a:xnack-,gfx1101")

    after, wanted = contents(made.wheel), {"gfx90a:xnack-": code, "gfx11-generic": code}
    assert bundles(after[LIBRARY]) == [wanted] * len(forms)
    assert entries(after["app/library/all.hsaco"]) == wanted
    assert sorted(Path(name).name for name in files.keys() - after.keys()) == leaving
    assert set(made.removed) == files.keys() - after.keys()
    assert api.check([made.wheel], targets="gfx90a:xnack-,gfx1101").ok


def test_an_optional_library_is_not_left_as_if_its_data_were_lost(tmp_path):
    images = "app/aotriton.images/amd-gfx942/flash"
    files = {
        "app/__init__.py": "import ctypes\nctypes.CDLL('libaotriton_v2.so')",
        "app/libaotriton_v2.so": compile_library(tmp_path / "libaotriton_v2.so", "int a;"),
        LIBRARY: hip_library(tmp_path / "libapp.so", relabelled_bundle("gfx942", "gfx1100")),
        f"{images}/large.aks2": "kernels" * 9,
        f"{images}/small.aks2": "kernel",
    }
    wheel = make_wheel(tmp_path / "whole", "app", files)
    made = thin(wheel, "gfx1100")
    before, after = (api.check([one], targets="gfx1100") for one in (wheel, made.wheel))
    assert (before.ok, after.ok) == (True, True)
    assert made.removed == (f"{images}/large.aks2",)
