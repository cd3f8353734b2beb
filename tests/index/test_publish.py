import platform
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from prodwheels import api
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.index import Index
from support.native import compile_library, make_wheel
from support.releasing import NO_OTHER_SOURCES, offered, pinned_pair, pure_wheel, served
from support.tools import REPO, fresh_venv, need, pip_install, prodwheels, prodwheels_json, run


def names(*sets):
    return {wheel.name for wheels in sets for wheel in wheels}


def installed_version(installer, url, venv, wanted=("app",)):
    python = fresh_venv(venv)
    if installer == "pip":
        pip_install(python, "--index-url", url, *wanted, env=NO_OTHER_SOURCES)
    else:
        run(need("uv"), "pip", "install", "--no-cache", "-p", python, "--index-url", url, *wanted)
    return run(python, "-c", "import app; print(app.VERSION)").stdout.strip()


@pytest.fixture
def index(tmp_path):
    return Index(tmp_path / "the índex")


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("as_json", [False, True])
def test_installers_read_both_forms_and_fetch_metadata_alone(index, tmp_path, installer, as_json):
    index.add(pinned_pair(tmp_path, "1.0+rocm7.1"))
    with served(index.path, as_json=as_json) as (url, asked):
        assert installed_version(installer, f"{url}/simple/", tmp_path / "venv") == "1.0+rocm7.1"
    assert "/files/app-1.0+rocm7.1-py3-none-any.whl.metadata" in asked


def test_staging_promotion_and_rollback(tmp_path, index):
    def version(channel="simple", wanted=("app",)):
        shutil.rmtree(tmp_path / "venv", ignore_errors=True)
        return installed_version("uv", (index.path / channel).as_uri(), tmp_path / "venv", wanted)

    index.add(pinned_pair(tmp_path, "1.0"), name="first")
    pinned_pair(tmp_path / "rc", "2.0")
    prodwheels("publish", tmp_path / "rc", "--index", index.path, "--stage", "--name", "rc")
    assert (version(), version("staging")) == ("1.0", "2.0")
    prodwheels("publish", "--index", index.path, "--promote", "rc")
    assert version() == "2.0"
    sets = prodwheels_json("publish", "--index", index.path, "--rollback")["sets"]
    assert {s["name"]: s["status"] for s in sets} == {"first": "released", "rc": "withdrawn"}
    assert (version(), version("staging")) == ("1.0", "1.0")
    assert version(wanted=("app==2.0", "app-core==2.0")) == "2.0"  # As a lock file asks.
    with pytest.raises(ProdwheelsError, match="rolled back"):
        index.add(sorted((tmp_path / "rc").iterdir()), name="rc")


def test_a_rollback_spares_a_wheel_that_an_earlier_release_shares(tmp_path, index):
    shared = pure_wheel(tmp_path, "sdk")
    first, second = ([*pinned_pair(tmp_path, version), shared] for version in ("1", "2"))
    index.add(first)
    index.add(second)
    index.roll_back()
    assert offered(index.path) == names(first)


def test_retention_counts_releases_only_and_frees_the_disk_one_change_later(tmp_path, index):
    sets = [pinned_pair(tmp_path, str(number)) for number in range(1, 6)]
    for wheels, staged in zip(sets, (False, False, False, True, True), strict=True):
        index.add(wheels, staged=staged, keep=2)
        if wheels is sets[2]:
            assert (index.path / "files" / sets[0][0].name).exists()
    assert offered(index.path) == names(*sets[1:3])
    assert names((index.path / "files").glob("*.whl")) == names(*sets[1:])
    assert len(list((index.path / "generations").iterdir())) == 2


def test_a_name_keeps_its_bytes_even_after_retention_dropped_it(tmp_path, index):
    for version in ("1", "2", "3"):
        index.add([pure_wheel(tmp_path, "app", "old", version)], keep=1)
    before = index.state()
    with pytest.raises(ProdwheelsError, match=r"other bytes as app-1-py3-none-any\.whl"):
        index.add([pure_wheel(tmp_path, "new"), pure_wheel(tmp_path, "app", "changed", "1")])
    assert index.state() == before
    index.add([tmp_path / "app-3-py3-none-any.whl"])
    assert index.state() == before


def test_only_complete_checked_release_builds_get_in(tmp_path, index):
    app, _ = pinned_pair(tmp_path, "1.0+rocm7.1")
    gone = compile_library(tmp_path / "libgone.so.1")
    library = compile_library(tmp_path / "libuser.so", needs=[gone])
    broken = make_wheel(tmp_path, "broken", {"broken/libuser.so": library})
    quick = pure_wheel(tmp_path, "fast", version="1.0+cpu.quick.norelease")
    for wheel, reason in ((app, "app-core"), (broken, "libgone.so.1"), (quick, "--allow-quick")):
        assert reason in prodwheels("publish", wheel, "--index", index.path, status=1).stderr
        assert not index.path.exists()
    prodwheels("publish", quick, "--index", index.path, "--allow-quick")
    assert offered(index.path) == {quick.name}


@pytest.mark.parametrize("folder", ["simple", "files"])
def test_someone_elses_folder_is_left_alone(tmp_path, index, folder):
    theirs = pure_wheel(index.path / folder, "theirs")
    with pytest.raises(InputError, match="not made by prodwheels"):
        index.add([pure_wheel(tmp_path, "app")])
    assert theirs.exists()


def test_a_url_is_not_taken_for_a_folder(tmp_path):
    url = "https://user:s3cret@example.invalid/simple"
    errors = prodwheels("publish", pure_wheel(tmp_path, "app"), "--index", url, status=2).stderr
    assert "not a URL" in errors
    assert "s3cret" not in errors


def test_a_state_from_a_newer_version_is_not_overwritten(tmp_path, index):
    index.add([pure_wheel(tmp_path, "app")])
    state = index.path / "current/state.json"
    state.write_text(state.read_text().replace('"schema": 1', '"schema": 2'))
    with pytest.raises(InputError, match="newer prodwheels"):
        index.add([pure_wheel(tmp_path, "other")])


# Forked from one warm interpreter: a process for each would spend its time on imports.
FORKING = f"""
import os, signal, sys
from pathlib import Path
sys.path.insert(0, {str(REPO / "src")!r})
from prodwheels.index import Index
"""

CONCURRENT = f"""{FORKING}
for wheel in sys.argv[2:]:
    if not os.fork():
        Index(Path(sys.argv[1])).add([Path(wheel)])
        sys.exit()
assert not any(os.wait()[1] for _ in sys.argv[2:])
"""

KILLED = f"""{FORKING}
import itertools, shutil
start, copies, *wheels = map(Path, sys.argv[1:])
for last in itertools.count():
    index = shutil.copytree(start, copies / str(last), symlinks=True)
    if not os.fork():
        steps = itertools.count()
        def kill(event, arguments):
            changes = event in ("os.rename", "os.remove", "os.symlink", "os.rmdir")
            writes = event == "open" and arguments[2] & os.O_CREAT
            if (changes or writes) and next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill)
        Index(index).add(wheels, keep=1)
        os._exit(0)
    status = os.wait()[1]
    assert status in (0, signal.SIGKILL)
    if not status:
        break
"""


def test_concurrent_publishers_lose_nothing(tmp_path, index):
    wheels = [pure_wheel(tmp_path, f"app{number % 3}", version=str(number)) for number in range(12)]
    run(sys.executable, "-c", CONCURRENT, index.path, *wheels)
    assert offered(index.path) == names(wheels)


def test_a_kill_at_every_step_leaves_the_old_set_or_the_new_and_a_rerun_finishes(tmp_path, index):
    oldest, old, new = (pinned_pair(tmp_path, version) for version in ("1", "2", "3"))
    for wheels in (oldest, old):
        index.add(wheels, keep=1)
    run(sys.executable, "-c", KILLED, index.path, tmp_path / "killed", *new)
    copies = sorted((tmp_path / "killed").iterdir(), key=lambda copy: int(copy.name))
    states = [offered(copy) for copy in copies]
    switch = states.index(names(new))
    assert states == [names(old)] * switch + [names(new)] * (len(copies) - switch)
    assert 0 < switch < len(copies) - 1

    def version(copy):
        return installed_version("pip", f"{url}/{copy.name}/simple/", tmp_path / f"v{copy.name}")

    with served(tmp_path / "killed") as (url, _), ThreadPoolExecutor() as pool:
        assert list(pool.map(version, copies[switch - 1 : switch + 1])) == ["2", "3"]
    for copy in copies:
        Index(copy).add(new, keep=1)
        assert offered(copy) == names(new)
        assert not list(copy.rglob("*.partial"))


def test_a_rerun_finishes_a_first_publication_that_was_killed(tmp_path):
    (tmp_path / "empty").mkdir()
    wheel = pure_wheel(tmp_path, "app")
    run(sys.executable, "-c", KILLED, tmp_path / "empty", tmp_path / "killed", wheel)
    for copy in (tmp_path / "killed").iterdir():
        Index(copy).add([wheel])
        assert offered(copy) == offered(copy, "staging") == {wheel.name}


def test_the_options_of_check_take_lists_and_globs_here_too(tmp_path, index):
    needs = [compile_library(tmp_path / name) for name in ("libmpi.so.40", "libucx.so.1")]
    library = compile_library(tmp_path / "libapp.so", needs=needs)
    wheel = make_wheel(tmp_path / "set", "app", {"app/libapp.so": library})
    allowed = "--allow-external=libmpi.so.40, libucx.so.[01]"
    prodwheels("publish", wheel, "--index", index.path, allowed, "--waive=exec-stack;size-budget")
    assert offered(index.path) == {wheel.name}


def test_wheels_from_elsewhere_are_judged_with_the_set_and_never_published(tmp_path, index):
    library = compile_library(tmp_path / "libbase.so.1")
    base = make_wheel(tmp_path / "set", "base", {"base/lib/libbase.so.1": library})
    extension = compile_library(
        tmp_path / "libext.so", needs=[library], flags=["-Wl,-rpath,$ORIGIN/../base/lib"]
    )
    files, requires = {"ext/libext.so": extension}, ["Requires-Dist: base==1.0"]
    ours = make_wheel(tmp_path / "set", "ext", files, metadata=requires)
    hollow = make_wheel(tmp_path / "hollow", "base", {"base/__init__.py": ""})
    with pytest.raises(ProdwheelsError, match=r"libbase\.so\.1"):
        api.publish(ours, index=index.path, against=hollow)
    with pytest.raises(InputError, match="nothing to publish"):
        api.publish(base, index=index.path, against=base)
    assert not index.path.exists()
    result = prodwheels_json("publish", tmp_path / "set", "--index", index.path, "--against", base)
    assert offered(index.path) == {ours.name}
    assert not list(index.path.rglob("base*"))
    assert "--extra-index-url" in result["install"]["cpu"][0]
    with pytest.raises(InputError, match="--against is for a set"):
        api.publish(index=index.path, list=True, against=base)


def test_a_thinned_wheel_is_not_offered_beside_the_whole_one(tmp_path, index):
    whole, later = (pure_wheel(tmp_path, "app", version=version) for version in "12")
    thinned = shutil.copy(whole, tmp_path / "app-1-0_thin_sm90-py3-none-any.whl")
    index.add([whole], name="whole")
    with pytest.raises(ProdwheelsError, match="whatever the GPU"):
        index.add([thinned])
    index.roll_back()
    index.add([thinned])
    index.add([later])
    with pytest.raises(ProdwheelsError, match="whatever the GPU"):
        index.promote("whole")
    assert offered(index.path) == {thinned.name, later.name}


@pytest.mark.parametrize(
    ("tags", "is_listed"),
    [
        ("2-py3-none-any", False),
        (f"py3-none-linux_{platform.machine()}", False),
        ("py3-none-any", True),
    ],
)
def test_uv_does_not_take_a_withdrawn_file_of_the_pinned_version(tmp_path, index, tags, is_listed):
    def app(name, tags):
        tag = "-".join(tags.split("-")[-3:])
        made = make_wheel(tmp_path / name, "app", {"app.py": f"VERSION = {name!r}"}, tag=tag)
        return made.rename(made.with_name(f"app-1.0-{tags}.whl"))

    good, bad = app("good", "1-py3-none-any"), app("bad", tags)
    index.add([good])
    index.add([bad])
    index.roll_back()
    for channel in ("simple", "staging", "whl/cpu"):
        url, venv = (index.path / channel).as_uri(), tmp_path / channel
        assert installed_version("uv", url, venv, ["app==1.0"]) == "good"
        assert (bad.name in (index.path / channel / "app/index.html").read_text()) == is_listed
    assert (index.path / "files" / bad.name).exists()

    for record in ("current/state.json", "prodwheels-journal.json"):
        (index.path / record).write_text("")
    assert index.mend() == ["rebuilt the record from the pages"]
    assert [one.status for one in index.state().sets] == ["released", "withdrawn"]


def test_a_later_version_for_fewer_gpus_is_warned_of(tmp_path, index):
    def warnings(version, label, tag="py3-none-any"):
        made = make_wheel(tmp_path, "app", {}, version=version, tag=tag)
        wheel = made.rename(made.with_name(f"app-{version}-{label}-{tag}.whl"))
        events = []
        api.publish(wheel, index=index.path, waive="missing-target", progress=events.append)
        return [event.message for event in events if "lacks GPUs" in event.message]

    for number, label in enumerate(("sm90", "sm90", "sm90.ptx", "sm86_sm90")):
        assert warnings(f"{number}+cu130", f"0_thin_{label}") == []
    (warning,) = warnings("4+cu130", "0_thin_sm86")
    assert "app-0+cu130-0_thin_sm90" in warning
    assert warnings("4+cu126", "0") == warnings("4+rocm7.2", "0_thin_gfx942") == []
    assert warnings("5+cu130", "0_thin_sm86_sm90") == []
    (warning,) = warnings("5+cu126", "0_thin_sm90", "py2.py3-none-any")
    assert "app-4+cu126-0-" in warning
