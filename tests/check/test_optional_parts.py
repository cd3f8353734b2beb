"""Essential GPU code, optional parts, and libraries that nothing uses."""

import pytest

from prodwheels.check import Demands
from prodwheels.parts import bundled_parts, runtime_parts
from prodwheels.recipe import OptionalPart, load_recipe, recipe_files
from prodwheels.targets import parse_targets
from support.gpu_code import compressed, cuda_fatbin, cuda_library, hip_library, relabelled_bundle
from support.native import compile_library

ABSENT, MISSING, PARTIAL = "warning missing-part", "error missing-target", "error partial-target"
BOTH = "gfx942,gfx1100"
EVERYWHERE = relabelled_bundle("gfx942", "gfx1100")


def kernel(name, *targets):
    return relabelled_bundle(*targets, code=b"\x7fELF\0" + name.encode() + b".kd\0")


@pytest.fixture
def with_runtime(tmp_path, wheel):
    """A package for both GPUs, and a runtime whose one library of kernels is for gfx942."""

    def make(name, *, linked, through=None):
        core = compile_library(tmp_path / "libcore.so.1", through or "int core;")
        library = hip_library(tmp_path / name, relabelled_bundle("gfx942"))
        needs = [core, library] if linked else [core]
        search = ["-Wl,-rpath,$ORIGIN/../rocm_sdk_libraries"]
        app = hip_library(tmp_path / "libapp.so", EVERYWHERE, needs=needs, flags=search)
        return [
            wheel("app", [app], requires=["rocm-sdk-libraries"]),
            wheel("rocm-sdk-libraries", [core, library]),
        ]

    return make


def test_a_used_library_is_essential_unless_it_is_an_optional_part(with_runtime, check):
    check(with_runtime("librocsolver.so.0", linked=True), MISSING, targets=BOTH)
    wheels = with_runtime("libhipsparselt.so.0", linked=True)
    (finding,) = check(wheels, ABSENT, targets=BOTH).findings
    assert finding.message == "gfx1100 will lack 2:4 sparse matrix products (hipSPARSELt)"


def test_a_library_that_nothing_uses_stops_nothing(with_runtime, check):
    wheels = with_runtime("librocsolver.so.0", linked=False)
    (finding,) = check(wheels, "warning missing-target", targets=BOTH).findings
    assert "librocsolver.so.0, which nothing in the set uses" in finding.message
    # Alone, the runtime is the product.
    check(wheels[1:], MISSING, "warning unrequested-target", targets="gfx1100")


def test_a_library_that_is_opened_by_name_is_used(with_runtime, check):
    opens = 'void *dlopen(const char *, int); void *f() { return dlopen("librocsolver.so.0", 1); }'
    check(with_runtime("librocsolver.so.0", linked=False, through=opens), MISSING, targets=BOTH)


def test_a_required_feature_makes_its_part_essential(with_runtime, check):
    wheels = with_runtime("librccl.so.1", linked=True)
    check(wheels, ABSENT, targets=BOTH)
    demands = Demands(required_parts={"RCCL": parse_targets("gfx1100")})
    check(wheels, MISSING, targets=BOTH, demands=demands)
    check(wheels, MISSING, "error missing-feature", targets=BOTH, require=["nccl"])


def test_a_library_and_its_kernel_data_are_told_of_once(tmp_path, wheel, check):
    source = 'const char *name(void) { return "TensileLibrary_lazy_"; }'
    library = hip_library(tmp_path / "libhipblaslt.so.1", kernel("k", "gfx90a"), source=source)
    data = {"app/hipblaslt/library/TensileLibrary_lazy_gfx90a.dat": ""}
    for files in (data, {}):
        wheels = [wheel("app", {"app/libhipblaslt.so.1": library, **files})]
        report = check(wheels, ABSENT, "warning unrequested-target", targets=BOTH)
        (absent,) = (f.message for f in report.findings if f.code == "missing-part")
        assert absent.startswith("gfx942, gfx1100 will lack")


@pytest.mark.parametrize("image", ["flash/attn_fwd/FONLY__a___gfx11xx.aks2", "flash/attn_fwd.zip"])
def test_aotriton_has_images_for_some_gpus_only(tmp_path, wheel, check, image):
    everywhere = relabelled_bundle("gfx1030", "gfx1100")
    files = {
        "torch/lib/libtorch_hip.so": hip_library(tmp_path / "libtorch_hip.so", everywhere),
        "torch/lib/libaotriton_v2.so": compile_library(tmp_path / "libaotriton_v2.so"),
    }
    images = {f"torch/lib/aotriton.images/amd-gfx110x/{image}": ""}
    (finding,) = check([wheel("torch", files | images)], ABSENT, targets="gfx1030,gfx1100").findings
    assert finding.message.startswith("gfx1030 will lack flash")
    check([wheel("torch", files)], ABSENT, MISSING, targets="gfx1030,gfx1100")


def test_magma_may_be_built_for_fewer_gpus(tmp_path, wheel, check):
    def wheels(name):
        main = cuda_library(tmp_path / "libtorch_cuda.so", cuda_fatbin("sm_80", "sm_90"))
        return [wheel("torch", [main, cuda_library(tmp_path / name, cuda_fatbin("sm_90"))])]

    check(wheels("libtorch_cuda_linalg.so"), ABSENT, targets="sm_80,sm_90")
    check(wheels("libtorch_cuda_other.so"), MISSING, targets="sm_80,sm_90")


@pytest.mark.parametrize("targets", ["", BOTH])
def test_optional_kernels_inside_a_library_hide_no_loss_of_others(tmp_path, wheel, check, targets):
    def wheels(*bundles):
        return [wheel("torch", [hip_library(tmp_path / "libtorch_hip.so", EVERYWHERE, *bundles)])]

    gemm = compressed(kernel("_ZN2ck16kernel_gemm_xdlEv", "gfx942"))
    attention = kernel("_ZN7ck_tile6kentryEv", "gfx942")
    no_kernel = relabelled_bundle("gfx942", code=b"\x7fELF")
    report = check(wheels(gemm, gemm, attention, no_kernel), ABSENT, targets=targets)
    assert sorted(f.message.rpartition("(")[2] for f in report.findings) == [
        "Composable Kernel attention)",
        "Composable Kernel)",
    ]
    lost = kernel("_ZN2at6native3addEv", "gfx942")
    report = check(wheels(gemm, lost, EVERYWHERE), PARTIAL, ABSENT, targets=targets)
    assert report.findings[0].message.startswith("1 of its 4 fat binaries")
    planned = Demands(required_parts={"Composable Kernel": parse_targets("gfx1100")})
    check(wheels(gemm), PARTIAL, targets=targets, demands=planned)


def test_a_set_may_be_meant_to_have_no_gpu_code(tmp_path, wheel, check):
    wheels = [wheel("compiler", [compile_library(tmp_path / "libx.so")])]
    check(wheels, targets="gfx942", demands=Demands(gpu_code=False))


def test_the_quick_reading_of_parts_agrees_with_the_recipe_model():
    of_recipes = [part for name, _ in recipe_files() for part in load_recipe(name).optional_parts()]
    assert list(bundled_parts()) == [*runtime_parts(), *of_recipes]
    for part in runtime_parts():
        keys = {key.replace("_", "-"): value for key, value in part._asdict().items() if value}
        del keys["name"]
        assert OptionalPart.model_validate(keys).files == part.files
