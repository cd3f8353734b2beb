"""What `build` settles before it compiles. Nothing here starts a compiler or pip."""

import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest

from prodwheels.cli.output import Output
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.pipeline import BuildOptions, preflight, proof, workspace
from prodwheels.pipeline.context import Context
from prodwheels.pipeline.stamps import Stamps
from prodwheels.pipeline.variant import VariantBuild
from support.native import compile_library, make_wheel
from support.planning import isolate, parse, plan_for, plan_of_command, write_files


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)


def build(*flags):
    args = parse("build", "--targets", "cpu", "--output-dir", "out", *flags)
    args.run(args, Output(json=False))


def context_of(plan, *providers):
    options = BuildOptions(plan.request.work_dir / "out", providers)
    return Context(plan.request, plan.variants[0], options, Mock())


def canary(targets="cpu"):
    return plan_of_command("plan", "--targets", targets)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--waive", "exec-stack,mising-target:*.so"], "unknown finding code 'mising-target'"),
        (["--with", "notes.whl"], "not named like a wheel"),
        (["--with", "cut-1.0-py3-none-any.whl"], "cut-1.0"),
        (["--with", "two"], "two wheels of torch"),
        (["--write-lock", "two"], "two is a folder"),
    ],
)
def test_a_bad_argument_is_refused_before_any_work(tmp_path, flags, said):
    write_files(tmp_path, {"notes.whl": "", "cut-1.0-py3-none-any.whl": b"PK\x03\x04"})
    for version in ("2.9.0", "2.10.0"):
        make_wheel(tmp_path / "two", "torch", {}, version=version)
    with pytest.raises(ProdwheelsError, match=said):
        build(*flags)
    assert not (tmp_path / "cache").exists()


def test_an_output_folder_that_cannot_be_written_is_refused_at_once(monkeypatch):
    # A folder's mode would not stop root.
    monkeypatch.setattr("os.access", lambda path, mode: str(path) != "out")
    with pytest.raises(InputError, match="cannot write to out"):
        build()


def test_a_variant_takes_every_given_wheel_but_another_vendors(tmp_path):
    labels = {"a": "rocm7.1", "b": "git12ab.devrocm7", "c": "custom", "d": "cu130", "e": "cpu"}
    given = [make_wheel(tmp_path, name, {}, version=f"1+{v}") for name, v in labels.items()]
    given.append(make_wheel(tmp_path, "nvidia-cublas", {}))
    assert list(VariantBuild(context_of(canary("gfx942"), *given)).wheels) == ["a", "b", "c"]


def test_a_given_sdk_must_cover_the_targets_with_the_libraries_that_are_used(tmp_path):
    files = {
        f"_rocm/lib/lib{name}.so.1": compile_library(tmp_path / f"lib{name}.so.1")
        for name in ("rocblas", "hipsparselt")
    }
    files["_rocm/lib/rocblas/library/TensileLibrary_lazy_gfx90a.dat"] = ""
    files["_rocm/lib/hipsparselt/library/TensileLibrary_lazy_gfx942.dat"] = ""
    sdk = make_wheel(tmp_path, "rocm-sdk-libraries", files)

    def torch(targets):
        plan = plan_for({"torch": "2.14.0"}, targets, rocm="7.2.4", work_dir=tmp_path / targets)
        return VariantBuild(context_of(plan, sdk))

    accepted = torch("gfx90a")
    assert accepted.gather_runtime() == []
    assert [finding.message for finding in accepted.findings] == [
        "gfx90a will lack 2:4 sparse matrix products (hipSPARSELt)"
    ]
    (problem,) = torch("gfx950").gather_runtime()
    assert problem.message.startswith("missing-target")
    assert "rocblas" in problem.message
    assert VariantBuild(context_of(canary("gfx950"), sdk)).gather_runtime() == []


def test_a_dependency_is_found_under_any_spelling_of_its_name():
    (step,) = canary().steps
    step = replace(step, recipe=step.recipe.model_copy(update={"depends": ("my_base",)}))
    assert preflight.check_dependencies(step, {"my-base"}) == []


def test_the_disk_must_hold_all_variants_together(monkeypatch):
    one, two = (plan_for({"torch": "2.9.0"}, t, jobs=1) for t in ("gfx942", "gfx942,sm_90"))
    monkeypatch.setattr(preflight, "free_disk_gib", lambda _: 1.5 * one.steps[0].recipe.disk)
    assert preflight.check_machine(one) == []
    assert "GiB of disk" in preflight.check_machine(two)[0].message


def test_a_variable_that_the_lock_lacks_does_not_reach_the_build(monkeypatch):
    args = parse("plan", "--targets", "cpu", "--write-lock", "lock")
    args.run(args, Output(json=True))
    monkeypatch.setenv("CXXFLAGS", "-O0")
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid")
    plan = plan_of_command("plan", "--lock", "lock")
    assert {"CXXFLAGS", "HTTPS_PROXY"} & set(context_of(plan).env(plan.steps[0])) == {"HTTPS_PROXY"}


def test_a_compilers_search_path_is_an_input_that_a_lock_leaves_to_the_machine(monkeypatch):
    args = parse("plan", "--targets", "cpu", "--write-lock", "lock")
    args.run(args, Output(json=True))
    monkeypatch.setenv("CPATH", "/mine")
    (step,) = plan_of_command("plan", "--lock", "lock").steps
    assert step.env["CPATH"] == "/mine"


def test_clean_forgets_the_variants_stages_too():
    plan = canary()
    Stamps(plan.variants[0].folder).record("sdk", "inputs")
    VariantBuild(context_of(plan)).clean()
    assert not Stamps(plan.variants[0].folder).has("sdk")


def test_a_venv_made_anew_gets_its_dependencies_again(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "install", Mock())
    wrapper = write_files(tmp_path, {"python": f'#!/bin/sh\nexec "{sys.executable}" "$@"'})
    (wrapper / "python").chmod(0o755)
    plan, other = canary(), plan_of_command("plan", "--targets", "cpu", "--python", "./python")
    (step,) = plan.steps
    workspace.make_venv(context_of(plan), step)
    Stamps(step.folder.root).record("dependencies", "inputs")
    workspace.make_venv(context_of(other), step)
    assert not Stamps(step.folder.root).has("dependencies")


def test_a_venv_is_made_anew_without_what_it_no_longer_asks_for(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "install", Mock())
    plan = canary()
    tool, kept, dropped = (make_wheel(tmp_path, name, {}) for name in ("tool", "kept", "dropped"))
    step = replace(plan.steps[0], requires=(f"tool @ {tool.as_uri()}",))

    def is_made_anew(*dependencies):
        workspace.make_venv(context := context_of(plan), step)
        workspace.drop_other_dependencies(context, step, dependencies)
        workspace.install_dependencies(context, step, dependencies)
        is_new = not (step.folder.venv / "used").exists()
        (step.folder.venv / "used").touch()
        return is_new

    assert is_made_anew(kept)
    assert not is_made_anew(kept, dropped)
    assert is_made_anew(kept)
    make_wheel(tmp_path, "tool", {"tool.py": "of the same version"})
    assert is_made_anew(kept)


@pytest.mark.parametrize("kernels", [True, False])
def test_only_a_recipe_with_kernels_must_have_code_for_the_targets(tmp_path, kernels):
    context = context_of(plan_for({"triton": "3.6.0"}, "gfx90a", rocm="7.2.4", work_dir=tmp_path))
    (step,) = context.variant.steps
    step = replace(step, recipe=step.recipe.model_copy(update={"kernels": kernels}))
    context = replace(context, variant=replace(context.variant, steps=(step,)))
    files = {"triton/libtriton.so": compile_library(tmp_path / "libtriton.so")}
    wheel = make_wheel(tmp_path, "triton", files, version="3.6.0+rocm7.2.4")
    codes = {finding.code for finding in proof.findings_of(context, "check", [wheel])}
    assert ("missing-target" in codes) == kernels
