from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prodwheels.errors import InputError
from prodwheels.smoke import Check, Install, Results, judge, merge, read_skips
from prodwheels.smoke.results import absent_gpu
from prodwheels.targets import parse_targets

KERNEL = "app/test_app.py::test_kernel[gpu-half]"
OTHER = "app/test_app.py::test_other"
SKIP = f"""schema = 1

[[skip]]
check = "{KERNEL}"
targets = "gfx94X-dcgpu; GFX11*"
version = ">=2.9,<2.10"
reason = "wrong sums"
expires = 2030-01-31
"""
GFX942 = parse_targets("gfx942")


def run_of(*checks, version="2.9.0a0+rocm7", digest="a"):
    made = [
        Check(name=name, target=target, status=status, seconds=seconds, version=version)
        for name, target, status, seconds in (
            (*check, 1)[:4] for check in (("import/pip/app", "cpu", "passed"), *checks)
        )
    ]
    install = Install(
        name="app", backend="rocm", wheels={"app.whl": digest}, targets=("gfx942",), checks=made
    )
    return Results(installs=[install])


def gpu_status(verdict):
    return next(result.status for result in verdict.targets if result.target == "gfx942")


def skips_from(tmp_path, text=SKIP):
    (tmp_path / "skips.toml").write_text(text, newline="")
    return read_skips(tmp_path / "skips.toml")


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(["passed", "failed", "not tested"]), max_size=3)))
def test_merged_runs_pass_a_gpu_only_with_a_real_pass_and_no_failure(machines):
    runs = [
        run_of(*((f"{OTHER}{number}", "gfx942", status) for number, status in enumerate(statuses)))
        for statuses in machines
    ]
    seen = {status for statuses in machines for status in statuses}
    assert judge(merge(runs), required=GFX942).passed == ("passed" in seen and "failed" not in seen)


def test_a_pass_of_other_bytes_does_not_count():
    passed = run_of((KERNEL, "gfx942", "passed"), digest="yesterday")
    untested = run_of((KERNEL, "gfx942", "not tested"))
    assert not judge(merge([passed, untested]), required=GFX942).passed


def test_a_required_target_that_no_wheel_is_for():
    (problem,) = judge(run_of(), required=parse_targets("sm_90")).problems
    assert "sm_90" in problem


def test_a_skip_holds_for_its_version_and_until_its_date(tmp_path):
    skips, checks = (
        skips_from(tmp_path),
        [(KERNEL, "gfx942", "failed"), (OTHER, "gfx942", "passed")],
    )
    verdict = judge(run_of(*checks), skips=skips, required=GFX942, today=date(2030, 1, 31))
    assert verdict.passed
    assert verdict.installs[0].checks[1].status == "not tested"
    assert not judge(run_of(*checks, version="2.10"), skips=skips, today=date(2030, 1, 1)).passed
    (problem,) = judge(run_of(), skips=skips, today=date(2030, 2, 1)).problems
    assert "expired on 2030-01-31" in problem


def test_skipping_everything_passes_nothing(tmp_path):
    everything = SKIP.replace(KERNEL, "*").replace("GFX11*", "*")
    options = {"skips": skips_from(tmp_path, everything), "today": date(2030, 1, 1)}
    assert gpu_status(judge(run_of((KERNEL, "gfx942", "failed")), **options)) == "not tested"
    assert not judge(run_of((OTHER, "cpu", "failed")), **options).passed
    assert not judge(run_of(("import/uv/app", "cpu", "failed")), **options).passed


def test_a_skip_that_is_no_longer_needed_is_reported(tmp_path):
    options = {"skips": skips_from(tmp_path), "today": date(2030, 1, 1)}
    assert "passes again" in judge(run_of((KERNEL, "gfx942", "passed")), **options).warnings[0]
    assert "names no check" in judge(run_of(), **options).warnings[0]


def test_the_last_good_run_shows_what_slowed_down_or_stopped_running():
    before = run_of((KERNEL, "gfx942", "passed", 3), (OTHER, "gfx942", "passed", 0.1))
    jitter = run_of((KERNEL, "gfx942", "passed", 5.5), (OTHER, "gfx942", "passed", 1))
    worse = run_of((KERNEL, "gfx942", "passed", 30), (OTHER, "gfx942", "not tested"))
    assert judge(jitter, baseline=before).warnings == ()
    slower, lost = judge(worse, baseline=before).warnings
    assert "took 30.0 s on gfx942 (rocm), up from 3.0 s" in slower
    assert f"{OTHER} passed before" in lost


def test_a_skip_names_its_check_in_any_letter_case(tmp_path):
    (skip,) = skips_from(tmp_path, SKIP.replace(KERNEL, KERNEL.upper()))
    assert skip.names(Check(name=KERNEL, status="failed"))


def test_a_skip_list_saved_on_windows_reads_the_same(tmp_path):
    assert skips_from(tmp_path, "\ufeff" + SKIP.replace("\n", "\r\n")) == skips_from(tmp_path)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("2030-01-31", '"01/02/2030"', r"skips.toml:8: .*not a date"),
        ("expires", "expiry", r"expires: this key is required"),
        ("gfx94X-dcgpu", "gfx924", r"skips.toml:5: .*gfx942"),
        ("wrong sums", " ", r"skips.toml:7: "),
    ],
)
def test_a_mistake_in_a_skip_is_named_with_its_line(tmp_path, right, wrong, message):
    with pytest.raises(InputError, match=message):
        skips_from(tmp_path, SKIP.replace(right, wrong))


def test_a_gpu_has_not_passed_while_one_of_its_checks_ran_on_no_such_gpu():
    def run_with(reason):
        (install,) = run_of((OTHER, "gfx942", "passed")).installs
        unrun = Check(name=KERNEL, target="gfx942", status="not tested", reason=reason)
        return Results(installs=[install.model_copy(update={"checks": (*install.checks, unrun)})])

    no_gpu, skipped_itself = run_with(absent_gpu("gfx942")), run_with("no such feature")
    assert gpu_status(judge(merge([no_gpu, run_of((OTHER, "gfx942", "passed"))]))) == "not tested"
    for runs in ([no_gpu, skipped_itself], [skipped_itself, no_gpu]):
        assert gpu_status(judge(merge(runs))) == "passed"
