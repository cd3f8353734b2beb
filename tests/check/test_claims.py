"""Which GPUs a set claims, and which of its files must serve them."""

import pytest

from prodwheels.check import Demands
from support.gpu_code import (
    cuda_fatbin,
    cuda_library,
    embedding,
    hip_library,
    kpack,
    kpack_reference,
    relabelled_bundle,
)

MISSING, MAY_MISS = "error missing-target", "warning missing-target"
UNREQUESTED = "warning unrequested-target"
STRICT = Demands(strict=True)


@pytest.fixture
def library(tmp_path):
    def make(name, *targets, **options):
        return hip_library(tmp_path / name, relabelled_bundle(*targets), **options)

    return make


def test_one_packages_target_is_not_demanded_of_another(library, wheel, check):
    wheels = [
        wheel("one", [library("libone.so", "gfx90a", "gfx1100")]),
        wheel("other", [library("libother.so", "gfx90a")]),
    ]
    check(wheels)
    check(wheels, MISSING, demands=STRICT)
    check(wheels, MISSING, targets="gfx90a,gfx1100")


def test_an_add_on_may_be_for_more_gpus_than_its_host_or_for_fewer(library, wheel, check):
    blas = wheel("blas", [library("libblas.so", "gfx90a", "gfx942")])
    files = {"host/_C.so": library("_C.so", "gfx90a", "gfx942")}
    host = wheel("host", files, requires=["blas"])

    def add_on(*targets):
        return wheel("add-on", [library("libadd.so", *targets)], requires=["host"])

    check([blas, host, add_on("gfx90a", "gfx942", "gfx1100")])
    (finding,) = check([blas, host, add_on("gfx90a")], MAY_MISS).findings
    assert finding.message.startswith("gfx942 can run host")


def test_device_wheels_tell_which_of_a_packages_gpus_a_set_is_for(tmp_path, library, wheel, check):
    def device(target, key):
        return wheel(target, {f"blas/{target}.kpack": kpack({f"{key}#0": {target: 1}})})

    reference = kpack_reference("libblas.so", "@GFXARCH@.kpack")
    wheels = [
        wheel("app", [library("libapp.so", "gfx90a", "gfx942")], requires=["blas"]),
        wheel("blas", [embedding(tmp_path / "libblas.so", ".rocm_kpack_ref", [reference])]),
        device("gfx942", "libblas.so"),
    ]
    check(wheels, MAY_MISS)
    check(wheels, MISSING, demands=STRICT)
    check([*wheels, device("gfx90a", "libother.so")], MISSING)


def test_a_module_that_the_package_can_do_without(tmp_path, library, wheel, check):
    def wheels(init):
        files = {
            "app/_C.so": library("_C.so", "gfx90a", "gfx1100"),
            "app/_fast.so": library("_fast.so", "gfx90a"),
        }
        return [wheel("app", files, init=f"from . import _C\n{init}")]

    check(wheels("from . import _fast"), MISSING)
    check(wheels("try:\n    from . import _fast\nexcept ImportError:\n    pass"), MAY_MISS)


@pytest.mark.parametrize("path", ["app/librocrand.so.1", "app.libs/libx-0123abcd.so.1"])
def test_a_bundled_library_claims_nothing_but_must_serve(library, wheel, check, path):
    def wheels(own, bundled):
        files = {"app/libapp.so": library("libapp.so", *own), path: library("libx.so", *bundled)}
        return [wheel("app", files)]

    check(wheels(["gfx90a"], ["gfx90a", "gfx803"]))
    (finding,) = check(wheels(["gfx90a", "gfx803"], ["gfx90a"]), MISSING).findings
    assert (
        finding.cause == "gfx803 will find no code here, though other code in app is built for that"
    )


@pytest.mark.parametrize("name", ["libconv_{}.so", "{}/libconv.so"])
@pytest.mark.parametrize("demands", [None, STRICT])
def test_one_plug_in_for_each_gpu(library, wheel, check, name, demands):
    def wheels(**plugins):
        files = {f"libs/{name.format(t)}": library(f"lib{t}.so", c) for t, c in plugins.items()}
        files["libs/libmain.so"] = library("libmain.so", "gfx1100", "gfx1103")
        return [wheel("libs", files)]

    report = check(wheels(gfx1100="gfx1100", gfx1103="gfx1103"), demands=demands)
    assert {row.file for row in report.coverage} == {"libs/libmain.so", f"libs/{name.format('*')}"}
    (finding,) = check(wheels(gfx1100="gfx1100"), MISSING, demands=demands).findings
    assert finding.message == f"gfx1103 has no plug-in libs/{name.format('*')}"
    (finding,) = check(wheels(gfx1100="gfx1100", gfx1103="gfx1100"), MISSING).findings
    assert finding.file == f"libs/{name.format('gfx1103')}"


def test_builds_of_which_the_package_picks_one(library, wheel, check):
    def wheels(function):
        old = library("libq_rocm64.so", "gfx90a", source="int quantize(void) { return 1; }")
        source = f"int {function}(void) {{ return 1; }}"
        return [wheel("q", [old, library("libq_rocm70.so", "gfx90a", "gfx950", source=source)])]

    check(wheels("another"), MISSING, targets="gfx90a,gfx950")
    alternatives = wheels("quantize")
    check(alternatives)
    (finding,) = check(alternatives, MAY_MISS, targets="gfx90a,gfx950").findings
    assert "if this build is the one that its package picks" in finding.cause
    check(alternatives, MISSING, demands=STRICT)
    check(alternatives, MISSING, UNREQUESTED, targets="gfx1100")


def test_kernels_for_later_generations_only(tmp_path, wheel, check):
    both, later = cuda_fatbin("sm_80", "sm_90"), cuda_fatbin("sm_90")
    wheels = [wheel("app", [cuda_library(tmp_path / "libk.so", both, both, later)])]
    check(wheels, "warning partial-target")
    check(wheels, "warning partial-target", targets="sm_80,sm_90")
    check(wheels, "error partial-target", targets="sm_80,sm_90", demands=STRICT)


def test_a_library_of_kernels_for_one_gpu_beside_a_general_one(tmp_path, wheel, check):
    general = cuda_library(tmp_path / "libk.so", cuda_fatbin("sm_80", "sm_90"))
    wheels = [wheel("app", [general, cuda_library(tmp_path / "libfast.so", cuda_fatbin("sm_90a"))])]
    check(wheels)
    check(wheels, MAY_MISS, targets="sm_80,sm_90")
    check(wheels, MISSING, targets="sm_80,sm_90", demands=STRICT)


def test_kernels_that_are_split_by_gpu_are_told_of_once(tmp_path, wheel, check):
    both, one, other = cuda_fatbin("sm_80", "sm_90"), cuda_fatbin("sm_80"), cuda_fatbin("sm_90")
    wheels = [wheel("app", [cuda_library(tmp_path / "libk.so", both, one, other)])]
    (finding,) = check(wheels, "warning partial-target").findings
    assert "2 of its 3 fat binaries have no code for some of sm_80, sm_90" in finding.message
