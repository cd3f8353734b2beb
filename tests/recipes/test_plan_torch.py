"""What the torch recipe decides, for each version, backend and feature."""

import json
from pathlib import Path

import pytest

from prodwheels.errors import InputError
from prodwheels.resources import recipes_dir
from support.planning import plan_for, targets_of, torch_step
from support.tools import run

MINORS = (6, 7, 9, 10, 13, 16)  # The recipe changes most at these.
ALWAYS_ON = {("composable-kernel", minor) for minor in (6, 7)}
SWITCHES = {"USE_KINETO", "USE_FLASH_ATTENTION", "USE_ROCM_CK_GEMM", "USE_FBGEMM_GENAI", "USE_MSLK"}


def enabled(step):
    return {name for name, feature in step.features.items() if feature.enabled}


def planned(minor, targets, **options):
    return plan_for({"torch": f"2.{minor}.0"}, targets, rocm="7.14.0", cuda="12.8", **options)


@pytest.mark.parametrize("minor", MINORS)
def test_a_variant_is_the_same_whichever_vendors_are_built_beside_it(minor):
    together = planned(minor, "gfx942,Blackwell,cpu")
    alone = [planned(minor, targets).variants[0] for targets in ("gfx942", "Blackwell", "cpu")]

    assert together.warnings == ()
    assert json.loads(json.dumps(together.to_json()))["variants"] == [v.to_json() for v in alone]
    assert len({step.version for step in together.steps}) == 3


@pytest.mark.parametrize("minor", MINORS)
@pytest.mark.parametrize("targets", ["gfx942", "Blackwell", "cpu"])
def test_a_planned_feature_can_be_proved_asked_for_and_turned_off(minor, targets):
    (step,) = planned(minor, targets).steps
    assert {"kineto", "lapack"} <= enabled(step)
    for name in enabled(step):
        rules, probe = step.recipe.features[name].evidence, step.features[name].probe
        assert any(not rule.backend or step.targets[0].backend in rule.backend for rule in rules), (
            name
        )
        assert not probe or Path(probe.file).is_file()
        (asked,) = planned(minor, targets, features={name: "on"}).steps
        assert (asked.env, asked.cmake) == (step.env, step.cmake)
        if (name, minor) not in ALWAYS_ON:
            (off,) = planned(minor, targets, features={name: "off"}).steps
            assert name not in enabled(off)
            assert (off.env, off.cmake) != (step.env, step.cmake), f"{name}=off tells torch nothing"


@pytest.mark.parametrize("minor", [minor for minor in MINORS if minor != 9])  # 2.9 refuses it.
@pytest.mark.parametrize(("capable", "other"), [("gfx942", "gfx1030"), ("sm_100", "sm_75")])
def test_a_lesser_target_takes_no_feature_from_the_rest(minor, capable, other):
    (alone,), (mixed,) = planned(minor, capable).steps, planned(minor, f"{capable},{other}").steps
    assert all(capable in targets_of(mixed, name) for name in enabled(alone))


@pytest.mark.parametrize(
    ("version", "rocm", "probe"),
    [
        ("2.6.0", "6.4.3", "roctracer"),
        ("2.11.0", "7.2.0", "roctracer"),
        ("2.12.0", "6.3.0", "roctracer"),
        ("2.12.0a0", "6.4.0", "rocprofiler-sdk"),
        ("2.14.1", "7.0.0", "rocprofiler-sdk"),
    ],
)
def test_kinetos_rocm_tracer_depends_on_both_versions(version, rocm, probe):
    kineto = torch_step(version, "gfx90a,gfx942", rocm=rocm).features["kineto"]
    assert probe in kineto.reason
    assert Path(kineto.probe.file).stem == probe
    assert len(kineto.probed) == 1


def test_kineto_is_off_where_rocm_is_too_old_for_it():
    assert torch_step("2.14.0", "gfx942", rocm="6.4.3").env["USE_KINETO"] == "OFF"


@pytest.mark.parametrize(
    ("version", "targets", "switch", "expected"),
    [
        ("2.9.1", "gfx942", "USE_FBGEMM_GENAI", ["gfx942"]),
        ("2.9.1", "gfx90a,gfx1100", "USE_FBGEMM_GENAI", []),
        ("2.10.0", "gfx942,gfx950,gfx1100", "USE_FBGEMM_GENAI", ["gfx942"]),
        ("2.11.0", "gfx942,gfx950,gfx1100", "USE_MSLK", ["gfx942", "gfx950"]),
        ("2.14.0", "gfx950", "USE_MSLK", ["gfx950"]),
        ("2.14.0", "gfx1201", "USE_MSLK", []),
        ("2.9.1", "sm_100", "USE_FBGEMM_GENAI", []),
        ("2.10.0", "Hopper,Blackwell", "USE_FBGEMM_GENAI", ["sm_100"]),
        ("2.10.0", "Hopper", "USE_FBGEMM_GENAI", []),
        ("2.14.0", "9.0 10.0 10.3 12.0", "USE_MSLK", ["sm_100", "sm_103"]),
        ("2.14.0", "12.0", "USE_MSLK", []),
    ],
)
def test_genai_is_built_for_the_targets_that_can_have_it(version, targets, switch, expected):
    step = torch_step(version, targets, cuda="12.9")
    assert targets_of(step, "fbgemm-genai") == expected
    genai_switches = {k: v for k, v in step.env.items() if k in ("USE_MSLK", "USE_FBGEMM_GENAI")}
    assert genai_switches == {switch: "ON" if expected else "OFF"}


def test_genai_in_2_9_is_refused_for_a_mixed_list_unless_the_checkout_filters_it():
    with pytest.raises(InputError, match="for gfx942 beside gfx1100") as refusal:
        torch_step("2.9.1", "gfx942,gfx1100")
    assert "--feature fbgemm-genai=off" in refusal.value.hint

    off = torch_step("2.9.1", "gfx942,gfx1100", features={"fbgemm-genai": "off"})
    assert off.env["USE_FBGEMM_GENAI"] == "OFF"
    fork = torch_step("2.9.1", "gfx942,gfx1100", words={*SWITCHES, "FILTERED_HIP_CLANG_FLAGS"})
    assert targets_of(fork, "fbgemm-genai") == ["gfx942"]


@pytest.mark.parametrize(
    ("version", "targets", "cuda", "feature", "reason"),
    [
        ("2.8.0", "gfx942", None, "fbgemm-genai", "from 2.9"),
        ("2.14.0", "Hopper", "13.0", "fbgemm-genai", "recipe fbgemm-gpu-genai"),
        ("2.14.0", "sm_100", "12.6", "fbgemm-genai", "CUDA 12.8"),
        ("2.9.1", "sm_100", "13.0", "fbgemm-genai", "12.8 or 12.9"),
        ("2.14.0", "sm_90", "13.0", "composable-kernel", "does not have it for cuda"),
        ("2.14.0", "gfx1250", None, "composable-kernel", "gfx90a, gfx942 and gfx950"),
        ("2.14.0", "gfx1030", None, "flash-attention", "AOTriton"),
        ("2.14.0", "sm_75", "13.0", "flash-attention", "sm_80"),
        ("2.11.0", "gfx942", None, "rocshmem", "does not have it"),
        ("2.14.0", "cpu", None, "flash-attention", "does not have it for cpu"),
    ],
)
def test_on_that_cannot_be_met_is_an_error(version, targets, cuda, feature, reason):
    with pytest.raises(InputError, match=f"{feature}=on cannot be met.*{reason}"):
        torch_step(version, targets, cuda=cuda, features={feature: "on"})


@pytest.mark.parametrize(
    ("version", "targets", "feature", "switch", "value"),
    [
        ("2.9.1", "sm_100", "fbgemm-genai", "USE_FBGEMM_GENAI", "ON"),
        ("2.7.1", "gfx942", "composable-kernel-attention", "USE_CK_FLASH_ATTENTION", "1"),
        ("2.10.0", "gfx950", "composable-kernel-attention", "USE_ROCM_CK_SDPA", "ON"),
        ("2.13.0", "gfx942", "rocshmem", "USE_NVSHMEM", "ON"),
    ],
)
def test_some_features_are_built_only_when_asked_for(version, targets, feature, switch, value):
    found = {"rocm": "7.2.0", "cuda": "12.8"}
    assert torch_step(version, targets, **found).env[switch] in ("OFF", "0")
    assert torch_step(version, targets, features={feature: "on"}, **found).env[switch] == value


def test_rocshmem_is_on_when_a_recent_sdk_has_it():
    paths = {"rocm": frozenset({"lib/cmake/rocshmem"})}
    step = torch_step("2.14.0", "gfx942,gfx1030", rocm="7.14.0", prefix_paths=paths)
    assert targets_of(step, "rocshmem") == ["gfx942"]


def test_composable_kernel_is_probed_for_every_target_that_compiles_it():
    old = torch_step("2.6.0", "gfx90a,gfx1010").features["composable-kernel"]
    assert [str(target) for target in old.probed] == ["gfx90a", "gfx1010"]

    new = torch_step("2.14.0", "gfx90a,gfx1010,gfx1250").features["composable-kernel"]
    assert [str(target) for target in new.targets] == ["gfx90a"]
    assert [str(target) for target in new.probed] == ["gfx90a", "gfx1010"]


def test_composable_kernel_cannot_be_turned_off_before_2_9():
    with pytest.raises(InputError, match="no switch"):
        torch_step("2.8.0", "gfx90a", features={"composable-kernel": "off"})
    env = torch_step("2.14.0", "gfx942", features={"composable-kernel": "off"}).env
    assert (env["USE_ROCM_CK_GEMM"], env["USE_ROCM_CK_SDPA"]) == ("OFF", "OFF")


def test_gfx1250_beside_composable_kernel_needs_a_torch_that_filters_it():
    with pytest.raises(InputError, match="composable-kernel cannot be built for gfx950 beside"):
        torch_step("2.13.0", "gfx950,gfx1250")
    fork = torch_step("2.13.0", "gfx950,gfx1250", words={*SWITCHES, "gfx1250"})
    assert targets_of(fork, "composable-kernel") == ["gfx950"]
    for version in ("2.13.0", "2.14.0"):
        env = torch_step(version, "gfx1250").env
        assert (env["USE_ROCM_CK_GEMM"], env["USE_ROCM_CK_SDPA"]) == ("OFF", "OFF")


def test_one_target_without_flash_attention_does_not_turn_it_off_for_the_rest():
    mixed = torch_step("2.10.0", "gfx906,gfx1030,gfx1151")
    assert targets_of(mixed, "flash-attention") == ["gfx1151"]
    assert (mixed.env["USE_FLASH_ATTENTION"], mixed.env["USE_MEM_EFF_ATTENTION"]) == ("ON", "ON")
    none = torch_step("2.10.0", "gfx906,gfx1030").env
    assert (none["USE_FLASH_ATTENTION"], none["USE_MEM_EFF_ATTENTION"]) == ("OFF", "OFF")


def test_a_target_with_features_is_spelled_as_upstream_matches_it():
    plan = plan_for({"torch": "2.14.0"}, "gfx942:xnack-,gfx942:xnack+")
    assert plan.variants[0].steps[0].env["PYTORCH_ROCM_ARCH"] == "gfx942"
    assert "any xnack" in plan.warnings[0]
    assert torch_step("2.6.0", "gfx90a:xnack-").env["PYTORCH_ROCM_ARCH"] == "gfx90a:xnack-"


def test_a_switch_that_the_checkout_lacks_is_not_relied_on():
    words = SWITCHES - {"USE_MSLK"}
    genai = torch_step("2.11.0a0", "gfx942", words=words).features["fbgemm-genai"]
    assert not genai.enabled
    assert "no switch USE_MSLK" in genai.reason
    with pytest.raises(InputError, match="no switch USE_MSLK"):
        torch_step("2.11.0a0", "gfx942", words=words, features={"fbgemm-genai": "on"})


def test_upstreams_own_variable_chooses_a_feature_unless_a_flag_does():
    env = {"USE_KINETO": "0"}
    assert "USE_KINETO=0" in torch_step("2.9.0", "cpu", user_env=env).features["kineto"].reason
    assert "kineto" in enabled(torch_step("2.9.0", "cpu", user_env=env, features={"kineto": "on"}))


def test_a_switch_exported_for_one_variant_is_off_in_those_that_cannot_have_it():
    exported = {"USE_FLASH_ATTENTION": "1", "USE_ROCM_CK_GEMM": "1"}
    plan = plan_for({"torch": "2.12.0"}, "gfx942,sm_90,cpu", user_env=exported)
    seen = {v.backend: [v.steps[0].env[name] for name in exported] for v in plan.variants}
    assert seen == {"rocm": ["ON", "ON"], "cuda": ["ON", "OFF"], "cpu": ["OFF", "OFF"]}


@pytest.mark.parametrize("version", ["2.9.1", "2.10.0"])
def test_genai_gets_the_header_that_torch_does_not_yet_generate(tmp_path, version):
    step = torch_step(version, "gfx942")
    run(*step.prepare[-1], cwd=tmp_path)
    (include,) = [flag for flag in step.features["fbgemm-genai"].probe.flags if "-I" in flag]
    folder = tmp_path / include.removeprefix(f"-I{step.folder.source}/")
    assert "#define CK_USE_XDL" in (folder / "ck/config.h").read_text()


def test_unknown_versions_and_a_cuda_that_is_too_new_get_warnings():
    assert "not 2.18.0a0" in plan_for({"torch": "2.18.0a0"}, "cpu").warnings[0]
    assert "CUDA 13" in plan_for({"torch": "2.6.0"}, "sm_90", cuda="13.0").warnings[0]


def test_a_mistyped_feature_gets_a_suggestion():
    with pytest.raises(InputError) as error:
        torch_step("2.9.0", "cpu", features={"kinetto": "on"})
    assert "kineto" in error.value.hint


def test_the_debian_overlay_keeps_attention_off():
    folders = [recipes_dir() / "overlays/debian"]
    step = torch_step("2.6.0", "gfx90a", folders=folders, profile="quick", rocm="6.4.3")
    assert enabled(step) == {"lapack", "kineto", "composable-kernel"}
    assert (step.env["USE_FLASH_ATTENTION"], step.env["USE_MEM_EFF_ATTENTION"]) == ("OFF", "OFF")
    assert step.version == "2.6.0+rocm6.4.3.quick.norelease"


def test_very_many_targets_get_a_warning_about_the_last_link():
    eleven = "gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1102 gfx1151 gfx1200 gfx1201"
    assert plan_for({"torch": "2.14.0"}, eleven).warnings == ()
    (warning,) = plan_for({"torch": "2.14.0"}, f"{eleven} gfx1150").warnings
    assert "32-bit relocations" in warning
