"""Findings about GPU code."""

import pytest

from prodwheels.errors import InputError
from prodwheels.recipe import Evidence
from support.gpu_code import (
    KERNEL,
    compressed,
    cuda_fatbin,
    cuda_library,
    embedding,
    hip_bundle,
    hip_library,
    kpack,
    kpack_reference,
    relabelled_bundle,
)
from support.native import compile_library

MISSING, PARTIAL = "error missing-target", "error partial-target"
UNREQUESTED = "warning unrequested-target"
TENSILE = "blas/rocblas/library/TensileLibrary_lazy_{}.dat"


@pytest.mark.parametrize(
    ("code", "target", "runs"),
    [
        ("gfx90a", "gfx90a", True),
        ("gfx90a", "gfx942", False),
        ("gfx9-4-generic", "gfx942", True),
        ("gfx9-generic", "gfx90a", False),
        ("gfx90a:xnack-", "gfx90a", True),
        ("gfx90a:xnack+", "gfx90a", False),
        ("gfx90a:xnack-", "gfx90a:xnack+", False),
        ("gfx90a", "gfx90a:sramecc+:xnack+", True),
        ("gfx90a:sramecc-", "gfx90a:sramecc+", False),
        ("amdgcnspirv", "gfx1201", True),
    ],
)
def test_which_amd_code_serves_a_target(tmp_path, wheel, check, code, target, runs):
    wheels = [wheel("app", [hip_library(tmp_path / "libk.so", relabelled_bundle(code))])]
    report = check(wheels, *([] if runs else [MISSING, UNREQUESTED]), targets=target)
    assert report.coverage[0].targets[target].code == ((code,) if runs else ())


@pytest.mark.parametrize(
    ("codes", "target", "expected"),
    [
        (["sm_80"], "sm_89", []),
        (["sm_80"], "sm_70", [MISSING, UNREQUESTED]),
        (["sm_80"], "sm_90", [MISSING, UNREQUESTED]),
        (["sm_80"], "8.0+PTX", [MISSING]),
        (["sm_80", "compute_80"], "8.0+PTX sm_120", []),
        (["sm_90a"], "sm_90", []),
        (["sm_90a"], "sm_100", [MISSING]),
    ],
)
def test_which_nvidia_code_serves_a_target(tmp_path, wheel, check, codes, target, expected):
    library = cuda_library(tmp_path / "libk.so", cuda_fatbin(*codes))
    check([wheel("app", [library])], *expected, targets=target)


def test_a_supplier_must_cover_what_the_package_claims(tmp_path, wheel, check):
    both = hip_bundle("gfx90a", "gfx1030")
    app = wheel("app", [hip_library(tmp_path / "libapp.so", both)], requires=["blas"])
    blas = wheel("blas", [hip_library(tmp_path / "libblas.so", hip_bundle("gfx90a"))])
    (finding,) = check([app, blas], MISSING).findings
    assert finding.file == "blas/libblas.so"
    assert "no code for gfx1030" in finding.message
    more = relabelled_bundle("gfx90a", "gfx10-3-generic", "gfx942")
    check([app, wheel("blas", [hip_library(tmp_path / "libblas.so", more)])])


def test_a_set_with_no_gpu_code_serves_no_gpu(tmp_path, wheel, check):
    wheels = [wheel("app", [compile_library(tmp_path / "libx.so")])]
    check(wheels, MISSING, targets="gfx90a")
    check(wheels, targets="cpu")


def test_a_library_trimmed_to_nothing_is_not_taken_for_host_code(tmp_path, wheel, check):
    emptied = hip_library(tmp_path / "libempty.so", relabelled_bundle())
    whole = hip_library(tmp_path / "libk.so", hip_bundle("gfx90a"))
    check([wheel("app", [emptied, whole])], MISSING, targets="gfx90a")


def test_kernel_data(tmp_path, wheel, check):
    source = 'const char *name(void) { return "TensileLibrary_lazy_"; }'
    code = hip_bundle("gfx90a", "gfx1030")
    library = {
        "blas/librocblas.so.4": hip_library(tmp_path / "librocblas.so.4", code, source=source)
    }
    one, other = ({TENSILE.format(target): "kernels"} for target in ("gfx90a", "gfx1030"))
    assert "Tensile" in check([wheel("blas", library)], MISSING).findings[0].message
    (finding,) = check([wheel("blas", library | one)], MISSING).findings
    assert finding.file == "blas/rocblas/library"
    check([wheel("blas", library | one), wheel("device", other)])
    # MIOpen compiles what its databases lack.
    tuning = {"blas/miopen/db/gfx90a68.db": ""}
    check([wheel("blas", library | one | other | tuning)], "warning missing-target")


def test_split_library_takes_its_code_from_kpack_archives(tmp_path, wheel, check):
    def device(target, *keys):
        archive = kpack({key: {target: 1000} for key in keys})
        return wheel(f"device-{target}", {f"app/.kpack/app_{target}.kpack": archive})

    reference = kpack_reference("lib/libk.so", "../.kpack/app_@GFXARCH@.kpack")
    library = embedding(tmp_path / "libk.so", ".rocm_kpack_ref", [reference])
    host = wheel("app", {"app/lib/libk.so": library})
    whole = device("gfx942", "lib/libk.so#0", "lib/libk.so#1")
    check([host], MISSING)
    check([host, whole], targets="gfx942")
    check([host, whole, device("gfx950", "lib/libother.so#0")], MISSING, targets="gfx942,gfx950")
    check([host, whole, device("gfx950", "lib/libk.so#0")], PARTIAL, targets="gfx942,gfx950")


@pytest.mark.parametrize("targets", ["", "gfx90a,gfx1030"])
def test_partial_target(tmp_path, wheel, check, targets):
    both, one = compressed(hip_bundle("gfx90a", "gfx1030")), hip_bundle("gfx90a")
    wheels = [wheel("app", [hip_library(tmp_path / "libk.so", both, one, both)])]
    (finding,) = check(wheels, PARTIAL, targets=targets).findings
    assert "1 of its 3 fat binaries have no code for gfx1030" in finding.message
    check(wheels, "warning partial-target", targets=targets, waive=["partial-target:libk.so"])
    check(wheels, PARTIAL, targets=targets, waive=["partial-target:libother.so", "exec-stack"])
    check([wheel("app", [hip_library(tmp_path / "libk.so", both, both)])], targets=targets)


def test_special_and_empty_cubins_are_not_partial(tmp_path, wheel, check):
    def checked(*others, name="libk.so"):
        library = cuda_library(tmp_path / name, cuda_fatbin("sm_80", "sm_90"), *others)
        return [wheel("app", [library])]

    check(checked(cuda_fatbin("sm_80")), PARTIAL, targets="sm_80,sm_90")
    check(checked(cuda_fatbin("sm_90a")), targets="sm_80,sm_90")
    check(checked(cuda_fatbin("sm_80", source="")), targets="sm_80,sm_90")
    check(checked(cuda_fatbin("sm_80"), name="libcublas.so.13"), targets="sm_80,sm_90")
    check(checked(cuda_fatbin("sm_80"), cuda_fatbin("sm_90")), "warning partial-target")


def test_unrequested_target(tmp_path, wheel, check):
    def wheels(*targets):
        return [wheel("app", [hip_library(tmp_path / "libk.so", relabelled_bundle(*targets))])]

    (finding,) = check(wheels("gfx942", "gfx942:xnack+"), UNREQUESTED).findings
    assert "is chosen over its gfx942 code" in finding.message
    check(wheels("gfx942:xnack-", "gfx942:xnack+"))
    check(wheels("gfx942", "gfx90a"), UNREQUESTED, targets="gfx942")
    check(wheels("gfx942", "gfx90a"), targets="gfx942,gfx90a")


def test_gpu_code_that_cannot_be_read(tmp_path, wheel, check):
    def wheels(bundle):
        return [wheel("app", [hip_library(tmp_path / "libk.so", bundle)])]

    unknown = b"CCOB\x09" + compressed(hip_bundle("gfx90a"))[5:]
    check(wheels(unknown), "warning unchecked")
    check(wheels(unknown), "warning unchecked", MISSING, targets="gfx90a")
    check(wheels(relabelled_bundle("gfx90a", code=b"random bytes")), "error damaged-elf")
    check(wheels(compressed(hip_bundle("gfx90a"), 3)), targets="gfx90a")


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ({"text": ["-DUSE_KINETO"]}, True),
        ({"text": ["-DUSE_KINETO", "-DHAS_CUPTI"]}, False),
        ({"text": ["-DUSE_KINETO"], "absent-text": ["-DNO_TRACER"]}, False),
        ({"text": ["-DUSE_KINETO"], "backend": ["rocm"]}, True),
        ({"text": ["-DUSE_KINETO"], "backend": ["cuda"]}, False),
        ({"text": ["-DUSE_KINETO"], "library": "libother*"}, False),
        ({"needed": ["libcupti*", "libm.so*"]}, True),
        ({"needed": ["libcupti*"]}, False),
        ({"kernel": [KERNEL]}, True),
        ({"kernel": ["-DUSE_KINETO"]}, False),
    ],
)
def test_missing_feature(tmp_path, wheel, check, rule, holds):
    library = hip_library(
        tmp_path / "libk.so.2",
        compressed(hip_bundle("gfx90a")),
        source='const char *flags = "-DUSE_KINETO -DNO_TRACER";',
        needs=["-lm"],
    )
    evidence = {"tracing": [Evidence.model_validate({"library": "libk.so*", **rule})]}
    expected = [] if holds else ["error missing-feature"]
    check([wheel("app", [library])], *expected, require=["tracing"], evidence=evidence)


@pytest.mark.parametrize(("texts", "holds"), [(["-DNO", "hidden_name"], True), (["-DNO"], False)])
def test_any_rule_proves_a_feature_wherever_its_text_lies(tmp_path, wheel, check, texts, holds):
    source = '__attribute__((visibility("hidden"))) const char *hidden_name = "-DUSE_OTHER";'
    rules = {
        "other": [Evidence(library="libk.so", text=["-DUSE_OTHER"])],
        "tracing": [Evidence(library="libk.so", text=[text]) for text in texts],
    }
    wheels = [wheel("app", [compile_library(tmp_path / "libk.so", source)])]
    check(
        wheels, *([] if holds else ["error missing-feature"]), require=list(rules), evidence=rules
    )


def test_a_mistyped_feature_gets_a_suggestion(wheel, check):
    with pytest.raises(InputError) as error:
        check([wheel("app")], require=["kinetto"])
    assert "kineto" in error.value.hint
