"""An index that is copied, damaged or interrupted loses no released file."""

import hashlib
import json
import os
import random
import shutil
import sys
from contextlib import suppress

import pytest

from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.index import Index, State
from prodwheels.index.pages import pages
from support.releasing import offered, pure_wheel
from support.tools import REPO, prodwheels, prodwheels_json, run

JOURNAL = "prodwheels-journal.json"


def snapshot(folder):
    """Every file and link, but for the lock."""
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.name != ".lock" and (path.is_symlink() or path.is_file())
    }


def names(wheels):
    return {wheel.name for wheel in wheels}


def as_first_released(path, wheels):
    """A set for each wheel, stored as the first release did: no journal, and generations from 2."""
    (path / "files").mkdir(parents=True)
    record = {"schema": 1, "sets": [], "files": {}}
    for number, wheel in enumerate(wheels, 1):
        member = f"app-{wheel.name.split('-')[1]}.dist-info/METADATA"
        shutil.unpack_archive(wheel, path.parent / "unpacked", "zip")
        metadata = (path.parent / "unpacked" / member).read_bytes()
        shutil.copy(wheel, path / "files")
        (path / "files" / f"{wheel.name}.metadata").write_bytes(metadata)
        time = "2026-01-31T00:00:00Z"
        record["sets"].append(
            {"name": f"n{number}", "status": "released", "wheels": [wheel.name], "added": time}
        )
        record["files"][wheel.name] = {
            "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
            "size": wheel.stat().st_size,
            "metadata_sha256": hashlib.sha256(metadata).hexdigest(),
            "requires_python": "",
            "uploaded": time,
        }
        texts = {"state.json": json.dumps(record, indent=1)}
        texts |= (page for page in pages(State(**record)) if page[0].startswith(("simple", "stag")))
        for name, text in texts.items() if number >= len(wheels) - 1 else ():
            page = path / "generations" / str(number + 1) / name
            page.parent.mkdir(parents=True, exist_ok=True)
            page.write_text(text)
    (path / "current").symlink_to(f"generations/{len(wheels) + 1}")
    for channel in ("simple", "staging"):
        (path / channel).symlink_to(f"current/{channel}")


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    return [pure_wheel(folder, "app", version=str(number)) for number in range(1, 5)]


@pytest.fixture(params=["now", "by the first release"])
def index(request, tmp_path, wheels):
    """With the sets n1, n2 and n3."""
    index = Index(tmp_path / "the índex")
    if request.param == "now":
        for number, wheel in enumerate(wheels[:3], 1):
            index.add([wheel], name=f"n{number}")
    else:
        as_first_released(index.path, wheels[:3])
    return index


def test_an_index_of_the_first_release_gains_the_runtimes_and_loses_nothing(tmp_path):
    labels = ("1+cu130", "2+rocm7.2.4", "3+cpu", "4+cu130")
    old = [pure_wheel(tmp_path, "app", version=label) for label in labels]
    index, new = Index(tmp_path / "index"), old.pop()
    as_first_released(index.path, old)
    files, state = snapshot(index.path / "files"), index.state()
    index.add([new])
    assert offered(index.path, "whl/cu130") == names([old[0], new])
    assert offered(index.path, "whl/rocm7.2") | offered(index.path, "whl/cpu") == names(old[1:])
    assert offered(index.path) == names([*old, new])
    assert files.items() <= snapshot(index.path / "files").items()
    assert index.state().sets[:-1] == state.sets
    assert index.is_whole()


def lose_links(path, replace=lambda link, target: None):
    for link in [entry for entry in path.iterdir() if entry.is_symlink()]:
        target = link.readlink()
        link.unlink()
        replace(link, target)


def copy(kind, source, destination):
    if kind == "zip":
        shutil.unpack_archive(shutil.make_archive(destination, "zip", source), destination)
        return
    run("cp", "-rL" if kind == "links followed" else "-a", source, destination)
    if kind == "links skipped":
        lose_links(destination)
    elif kind == "links as text":
        lose_links(destination, lambda link, target: link.write_text(str(target)))
    elif kind == "links to the original":
        lose_links(destination, lambda link, target: link.symlink_to(source / target))


@pytest.mark.parametrize(
    "kind",
    ["whole", "zip", "links followed", "links skipped", "links as text", "links to the original"],
)
def test_a_copy_is_recovered_and_its_names_keep_their_bytes(index, wheels, tmp_path, kind):
    original, copied = snapshot(index.path), Index(tmp_path / "copy")
    copy(kind, index.path, copied.path)
    before = snapshot(copied.path)
    assert copied.preflight() == index.state()
    assert copied.is_whole() == (kind == "whole" and (index.path / "whl").exists())
    with pytest.raises(ProdwheelsError, match="other bytes"):
        copied.add([pure_wheel(tmp_path, "app", "changed", "1")])
    assert snapshot(copied.path) == before
    copied.add(wheels[3:])
    assert offered(copied.path) == offered(copied.path, "staging") == names(wheels)
    assert snapshot(index.path) == original


def test_a_copy_cut_short_is_recovered_or_refused_untouched(index, wheels, tmp_path):
    paths, outcomes = sorted(snapshot(index.path)), set()
    for seed in range(40):
        chance, copied = random.Random(seed), Index(tmp_path / str(seed))
        shutil.copytree(index.path, copied.path, symlinks=True)
        if seed % 2:
            lose_links(copied.path)
        order = sorted(paths, key=lambda _: chance.random()) if seed % 4 < 2 else paths
        cut, *lost = (copied.path / path for path in order[-chance.randint(1, 14) :])
        for path in lost:
            path.unlink(missing_ok=True)
        if cut.is_file():
            os.truncate(cut, cut.stat().st_size // 2)
        before = snapshot(copied.path)
        try:
            copied.add(wheels[3:])
        except InputError as error:
            hint = error.hint
        else:
            hint = None
        outcomes.add("refused" if hint else "recovered")
        if hint is None:
            assert offered(copied.path) == names(wheels), seed
        else:
            assert "--mend" in hint or "restore" in hint, seed
            assert snapshot(copied.path) == before, seed
    assert outcomes == {"recovered", "refused"}


def test_a_lost_rollback_is_undone_only_by_mend_which_says_so(index, wheels):
    index.roll_back()
    shutil.rmtree((index.path / "current").resolve())
    (index.path / JOURNAL).unlink()
    lose_links(index.path)
    with pytest.raises(InputError, match="partly copied"):
        index.add(wheels[3:])
    assert "must be made again" in index.mend()[0]
    assert offered(index.path) == names(wheels[:3])


@pytest.mark.parametrize("text", ["", "{}", '{"schema": 1, "sets": [', "[]"])
@pytest.mark.parametrize("last_change", ["add", "rollback"])
def test_a_damaged_record_comes_back_from_the_journal_or_the_pages(
    index, wheels, tmp_path, text, last_change
):
    index.roll_back() if last_change == "rollback" else index.add(wheels[3:])
    expected, state = offered(index.path), index.state()
    (index.path / "current/state.json").write_text(text)
    assert index.preflight() == state
    (index.path / JOURNAL).write_text(text)
    with pytest.raises(InputError, match=r"state\.json is missing or unreadable"):
        index.prune(1)
    assert index.mend() == ["rebuilt the record from the pages"]
    assert offered(index.path) == expected
    assert index.state().files == state.files


def test_a_link_left_at_an_older_generation_loses_nothing(index, wheels):
    newest = int((index.path / "current").readlink().name)
    (index.path / "current").unlink()
    (index.path / "current").symlink_to(f"generations/{newest - 1}")
    if not (index.path / JOURNAL).exists():
        with pytest.raises(InputError, match="older generation"):
            index.add(wheels[3:])
        index.mend()
    index.add(wheels[3:])
    assert offered(index.path) == names(wheels)


def test_files_that_no_record_lists_are_never_removed_or_replaced(index, wheels, tmp_path):
    theirs = [pure_wheel(index.path / "files", "theirs"), index.path / "files/notes.txt"]
    theirs += [index.path / "generations/notes.txt", index.path / "index.html"]
    for file in theirs[1:]:
        file.unlink(missing_ok=True)
        file.write_text("mine")
    contents = [file.read_bytes() for file in theirs]
    index.add(wheels[3:], keep=1)
    index.add([pure_wheel(tmp_path, "other")], keep=1)
    with pytest.raises(ProdwheelsError, match="no record lists it"):
        index.add([pure_wheel(tmp_path, "theirs", "changed")])
    assert [file.read_bytes() for file in theirs] == contents
    assert not (index.path / "files" / wheels[0].name).exists()
    lose_links(index.path)
    with pytest.raises(ProdwheelsError, match="other bytes"):
        index.add([pure_wheel(tmp_path, "app", "changed", "1")])


def test_a_page_of_the_users_in_a_copied_channel_is_not_deleted(index, wheels, tmp_path):
    copy("links followed", index.path, tmp_path / "copy")
    pure_wheel(tmp_path / "copy/simple/theirs", "theirs")
    before = snapshot(tmp_path / "copy")
    with pytest.raises(InputError, match=r"theirs-1\.0.* was not made by prodwheels"):
        Index(tmp_path / "copy").add(wheels[3:])
    assert snapshot(tmp_path / "copy") == before


@pytest.mark.parametrize("folder", ["files", "generations"])
def test_nothing_is_changed_through_a_link(index, wheels, tmp_path, folder):
    outside = (index.path / folder).rename(tmp_path / "outside")
    (index.path / folder).symlink_to(outside)
    before = snapshot(outside)
    with pytest.raises(InputError, match="is a symlink"):
        index.add(wheels[3:], keep=1)
    assert snapshot(outside) == before


def test_a_folder_of_someone_elses_generations_is_left_alone(wheels, tmp_path):
    pure_wheel(tmp_path / "generations/1", "theirs")
    with pytest.raises(InputError, match="not made by prodwheels"):
        Index(tmp_path).add(wheels[:1])
    assert [entry.name for entry in tmp_path.iterdir()] == ["generations"]


def test_lost_wheels_are_restored_from_a_folder_or_given_up(wheels, tmp_path):
    index = Index(tmp_path / "index")
    for number, wheel in enumerate(wheels, 1):
        index.add([wheel], name=f"n{number}")
    gone, flipped = (index.path / "files" / wheel.name for wheel in wheels[:2])
    gone.unlink()
    flipped.write_bytes(flipped.read_bytes()[::-1])
    (index.path / "files" / f"{wheels[2].name}.metadata").unlink()
    publish = ("publish", "--index", index.path)
    assert "--mend" in prodwheels(*publish, "--list").stderr
    other_bytes = pure_wheel(tmp_path, "app", "changed", "1")
    assert "--drop n1 --drop n2" in prodwheels(*publish, "--mend", other_bytes, status=2).stderr
    with pytest.raises(InputError, match="unknown set 'n9'"):
        index.drop(["n9"])
    sets = prodwheels_json(*publish, "--mend", wheels[1], "--drop", "n1")["sets"]
    assert [wheel_set["name"] for wheel_set in sets] == ["n2", "n3", "n4"]
    assert offered(index.path) == names(wheels[1:])


def test_a_damaged_set_can_be_withdrawn_but_not_fallen_back_on(index, wheels):
    (index.path / "files" / wheels[1].name).unlink()
    with pytest.raises(InputError, match="missing or not as recorded"):
        index.roll_back()
    assert index.roll_back("n2").status == "withdrawn"


def test_preflight_tells_of_collisions_and_writes_nothing(index, wheels, tmp_path):
    index.prune(1)
    state = index.preflight()
    assert (state.find("n3").wheels, state.find("n1")) == ((wheels[2].name,), None)
    assert (state.files_of("App", "1.0"), state.files_of("app", "1+cpu")) == ([wheels[0].name], [])
    assert Index(tmp_path / "new/index").preflight() == State()
    assert not (tmp_path / "new").exists()
    with pytest.raises(InputError, match="cannot write"):
        Index(wheels[0] / "index").preflight()


INTERRUPTED = f"""
import itertools, os, shutil, signal, sys
from pathlib import Path
sys.path.insert(0, {str(REPO / "src")!r})
import prodwheels.api._publish, prodwheels.cli.publish, prodwheels.process.redact, rich.console
from prodwheels.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
start, copies, number, *words = sys.argv[1:]
for last in itertools.count():
    index = shutil.copytree(start, Path(copies, str(last)), symlinks=True)
    if not os.fork():
        steps = itertools.count()
        def interrupt(event, arguments):
            if event in ("os.rename", "os.remove") and next(steps) == last:
                os.kill(os.getpid(), int(number))
        sys.addaudithook(interrupt)
        os._exit(main(["publish", "--index", str(index), *words]))
    if not os.wait()[1]:
        shutil.rmtree(index)
        break
"""


def interrupted_everywhere(index, folder, number, *words):
    """Copies of the index, on which the command met that signal at each of its steps."""
    run(sys.executable, "-c", INTERRUPTED, index.path, folder, number, *words)
    return [Index(path) for path in folder.iterdir()]


@pytest.mark.parametrize(("index", "number"), [("now", 9), ("first", 2)], indirect=["index"])
def test_an_interrupted_rollback_run_again_withdraws_one_set(index, wheels, tmp_path, number):
    copies = interrupted_everywhere(index, tmp_path / "copies", number, "--rollback")
    assert {len(offered(copy.path)) for copy in copies} == {2, 3}
    for position, copied in enumerate(copies):
        if position % 2:
            lose_links(copied.path)
        assert copied.roll_back().name == "n3"
        assert offered(copied.path) == names(wheels[:2])
        assert not list(copied.path.rglob(".prodwheels-scratch-*"))
    assert copies[0].roll_back().name == "n2"


def test_a_rollback_after_a_later_release_withdraws_that_one(index, wheels):
    with suppress(KeyboardInterrupt), index.rolling_back():
        raise KeyboardInterrupt
    index.add(wheels[3:], name="n4")
    assert index.roll_back().name == "n4"


def test_a_file_that_was_never_served_does_not_hold_its_name(index, wheels, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        patch.setattr("prodwheels.index.site.Site.switch", lambda *_: 1 / 0)
        index.add([wheels[3], pure_wheel(tmp_path, "other")])
    assert (index.path / "files" / wheels[3].name).exists()
    index.add([pure_wheel(tmp_path, "app", "rebuilt", "4")])
    assert offered(index.path) == names(wheels) == names((index.path / "files").glob("*.whl"))
