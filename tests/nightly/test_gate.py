"""The gate demands what the config asks for, forgets no failure, and is safe to run again."""

import json
import re
import shutil
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest

from prodwheels.index import Index
from prodwheels.nightly import Night
from prodwheels.smoke import Results
from support.native import compile_library
from support.nights import KILLED, Site, sha256
from support.releasing import offered, pure_wheel

STORED = Path(__file__).parent / "format-1"


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("runtime") / "libcudart.so.13")


@pytest.fixture
def site(tmp_path, runtime):
    return Site(tmp_path, runtime)


def step(site, name, *words, night=1, status=0):
    result = site.nightly("--night", night, "--step", name, *words)
    assert result.status == status, result.text
    return result.text


def stopped(site, *words, night=1):
    return step(site, "gate", *words, night=night, status=1)


def fail_once(site, night=1):
    site.smoke_fails = True
    step(site, "smoke", night=night, status=1)
    site.smoke_fails = False


def test_a_failure_stands_until_a_person_dismisses_it_and_every_report_says_so(site, monkeypatch):
    monkeypatch.setenv("RUNNER_TOKEN", "hush-hush-hush")
    step(site, "build")
    fail_once(site)
    step(site, "smoke")
    (run,) = re.findall(r"--dismiss (\w+)", stopped(site))
    shutil.rmtree(site.tonight / "results")
    assert run in stopped(site)
    assert "--reason" in step(site, "gate", "--dismiss", run, status=2)
    assert run in step(site, "gate", "--dismiss=abc", "--reason=x", status=2)
    assert not site.index.exists()

    step(site, "gate", "--dismiss", run, "--reason", "<b>full disk</b> hush-hush-hush")
    for name in ("report.html", "summary.md", "junit.xml", "../nights/1/night.json"):
        text = (site.tonight / name).read_text()
        assert all(part in text for part in (run, "full disk", "import/uv failed"))
    assert "<b>full disk" not in (site.tonight / "report.html").read_text()
    assert (
        ElementTree.parse(site.tonight / "junit.xml").find("*[@name='dismissed']/*/skipped").attrib
    )
    assert not any(b"hush" in file.read_bytes() for file in site.folder.glob("*/**/*.json"))


def test_a_dismissal_is_no_pass_and_covers_no_later_run(site):
    step(site, "build")
    site.smoke_fails = True
    (first,) = re.findall(r"--dismiss (\w+)", stopped(site))
    (second,) = re.findall(r"--dismiss (\w+)", stopped(site, "--dismiss", first, "--reason=flaky"))
    assert second != first


def test_building_one_variant_again_erases_no_failure_of_another(site):
    step(site, "build")
    fail_once(site)
    step(site, "build", "--backend=cpu")
    text = stopped(site)
    assert "app cuda: import/uv failed" in text
    assert "app cpu: import/uv failed" not in text
    step(site, "build", "--backend=cuda")
    step(site, "gate")


def test_for_the_same_bytes_another_nights_failure_counts_and_its_pass_does_not(site):
    site.configure(["app"], "cpu")
    pure_wheel(site.tonight / "wheels", "app")
    step(site, "smoke")
    assert "do not count" in step(site, "gate", night=2)
    assert len(site.events("passed")) == 2
    fail_once(site, night=2)
    assert "import/uv failed" in stopped(site, night=3)


def test_every_variant_must_have_been_built_tonight_as_configured(site):
    step(site, "build")
    step(site, "build", "--backend=cpu", night=2)
    assert "cuda variant was built for another night" in stopped(site, night=2)
    (site.tonight / "builds/cuda.json").unlink()
    text = stopped(site, night=2)
    assert "cuda variant was not built" in text
    assert re.search(r"app-1\+cu130\.1\S+ is from none of tonight's builds", text)

    shutil.rmtree(site.tonight)
    site.configure(["app"], "cpu, sm_80")
    step(site, "build", night=3)
    site.configure()
    pure_wheel(site.tonight / "wheels", "app", "OTHER = 1", "1+cpu.3")
    text = stopped(site, night=3)
    for problem in ("without the recipe lib", "built for sm_80 instead", "changed since it was"):
        assert problem in text
    assert not site.index.exists()


def test_wheels_built_elsewhere_must_be_each_recipe_once_and_not_a_past_nights(site):
    site.configure(targets="cpu")
    wheels = site.tonight / "wheels"
    pure_wheel(wheels, "app", version="1+cpu.1")
    assert "no wheel for cpu of the recipe lib" in stopped(site)
    pure_wheel(wheels, "lib")
    step(site, "gate")
    assert "was built for night 1" in stopped(site, night=2)
    pure_wheel(wheels, "app", version="2")
    pure_wheel(wheels, "lib", version="1+rocm7.1")
    text = stopped(site, night=2)
    assert "is for rocm, which is not among" in text
    pure_wheel(wheels, "app", version="2+cpu")
    assert "several versions of app" in stopped(site, night=2)


def test_a_recipe_without_kernels_needs_no_gpu_code_but_one_with_them_does(site):
    site.configure(["app"], "sm_90")
    config = site.folder / "nightly.toml"
    config.write_text(config.read_text().replace('waive = "missing-target"', ""))
    pure_wheel(site.tonight / "wheels", "app", version="1+cu130")
    assert "has any code for sm_90" in stopped(site)
    with (site.folder / "recipes/app/recipe.toml").open("a") as recipe:
        recipe.write("\nkernels = false")
    step(site, "gate")


def test_results_that_lack_a_required_test_do_not_stand_in_for_it(site):
    step(site, "build")
    step(site, "smoke")
    config = site.folder / "nightly.toml"
    config.write_text(config.read_text().replace('"uv"', '["uv", "pip"]'))
    with (site.folder / "recipes/lib/recipe.toml").open("a") as recipe:
        recipe.write('\nsmoke = ["{recipe_dir}"]')
    text = stopped(site)
    assert len(site.events("passed")) == 2  # The gate tried, but the stand-in runs neither.
    assert "was not installed with pip" in text
    assert "the checks of the recipe lib did not run" in text


def test_a_nightly_killed_at_any_file_change_is_finished_by_running_it_again(tmp_path, runtime):
    for moment in count():
        site = Site(tmp_path / str(moment), runtime)
        site.configure(["app"], "cpu")
        if site.nightly(killed_at=moment).status != KILLED:
            break
        published = Index(site.index).preflight().sets
        if [file.name for file in site.folder.glob("nights/*/[np]*.json")] == ["night.json"]:
            continue  # The night had ended, so a run without --night rightly starts another.
        builds = len(site.events("built"))
        result = site.nightly()
        assert result.status == 0, (moment, result.text)
        (released,) = Index(site.index).state().sets
        assert offered(site.index) == set(released.wheels)
        assert Night.read(site.folder / "nights" / released.name / "night.json").passed
        assert len(site.events("built")) == builds + (not published)
    assert moment > 15


def killed_once_published(site, monkeypatch):
    def add(*arguments, **options):
        real(*arguments, **options)
        raise KeyboardInterrupt

    real = Index.add
    with monkeypatch.context() as patch:
        patch.setattr(Index, "add", add)
        assert site.nightly("--night=1").status == 130


def test_a_published_night_is_finished_without_its_folder_and_never_released_twice(
    site, monkeypatch
):
    killed_once_published(site, monkeypatch)
    shutil.rmtree(site.tonight)
    Index(site.index).roll_back()
    assert "since been rolled back" in site.nightly("--night=1").text
    assert (site.tonight / "report.html").exists()
    assert (len(site.events("built")), offered(site.index)) == (2, set())


def test_finishing_without_the_wheels_leaves_the_index_whole(site, monkeypatch):
    killed_once_published(site, monkeypatch)
    shutil.rmtree(site.tonight)
    (site.index / "simple").unlink()
    assert site.nightly("--night=1").status == 0
    assert (len(site.events("built")), len(offered(site.index))) == (2, 3)


def test_the_next_night_completes_the_record_of_one_that_was_killed(site, monkeypatch):
    killed_once_published(site, monkeypatch)
    assert "changes since 1:" in site.nightly("--night=2").text


def test_a_night_that_was_dropped_does_not_come_back(site):
    assert site.nightly("--night=1").status == 0
    Index(site.index).drop(["1"])
    assert "has since been dropped" in stopped(site)


@pytest.mark.parametrize("history", ["nights", "other-nights"])
@pytest.mark.parametrize("words", [(), ("--step=plan",), ("--step=build",)])
def test_two_configs_with_one_index_collide_before_the_build(site, history, words):
    site.configure(["app"], "cpu")
    assert site.nightly("--night=1").status == 0
    site.configure(["lib"], "cpu", history)
    result = site.nightly("--night=1", *words)
    assert (result.status, len(site.events("built"))) == (1, 1)
    assert "--night 1.2" in result.text


def test_two_configs_that_start_together_collide_before_the_second_builds(site, runtime):
    assert site.nightly("--night=1").status == 0
    other, results = Site(site.folder / "other", runtime), []
    other.index.symlink_to(site.index)
    site.during_build = lambda: results.append(other.nightly("--night=2"))
    assert site.nightly("--night=2").status == 0
    assert "another nightly is at work" in results[0].text
    assert not other.events("built")


def test_nothing_is_written_or_deleted_through_a_link(site):
    mine = site.folder / "mine"
    (mine / "wheels").mkdir(parents=True)
    site.tonight.mkdir()
    (site.tonight / "wheels").symlink_to(mine / "wheels")
    assert "is a symlink" in step(site, "build", status=1)
    assert not [*(mine / "wheels").iterdir()]
    (site.tonight / "wheels").unlink()
    (mine / "night.json").write_text("{}")
    (site.folder / "nights").mkdir()
    (site.folder / "nights/1").symlink_to(mine)
    assert [site.nightly("--night", night).status for night in (2, 3)] == [0, 0]
    assert (mine / "wheels").is_dir()


def test_a_history_and_a_half_done_night_in_format_1_still_count(site):
    """The files were written by the first release, for night 1 of this same configuration."""
    site.configure(["app"], "cpu")
    shutil.copytree(STORED, site.folder / "nights/1")
    assert Night.read(STORED / "night.json").outcome == "released"
    (old,) = Results.read(STORED / "smoke.json").installs[0].wheels.items()

    wheel = pure_wheel(site.tonight / "wheels", "app", version="1+cpu.2")
    for source, name in (("smoke.json", "results/cpu.json"), ("builds/cpu.json",) * 2):
        text = (STORED / source).read_text().replace(old[1], sha256(wheel))
        (site.tonight / name).parent.mkdir()
        (site.tonight / name).write_text(text.replace("+cpu.1", "+cpu.2"))
    assert "built for another night" in stopped(site, night=3)
    night = json.loads(step(site, "gate", "--json", night=2).partition("smoke ...\n")[2])
    assert (night["outcome"], night["last_good"], night["warnings"]) == ("released", "1", [])
    assert not site.events("passed")
