"""A copy of an index with no links in it."""

import shutil
from contextlib import suppress
from itertools import count

import pytest

from prodwheels import api
from prodwheels.errors import InputError
from prodwheels.index import Index
from prodwheels.index.storage import FolderStore
from support.releasing import offered, pinned_pair, pure_wheel
from support.tools import prodwheels_json


@pytest.fixture
def index(tmp_path):
    index = Index(tmp_path / "index")
    index.add(pinned_pair(tmp_path, "1+cu130"), name="one", url="https://a.example")
    return index


def test_an_export_has_no_links_and_follows_the_index(index, tmp_path):
    site = tmp_path / "the síte"
    flags = ("--index", index.path, "--export", site, "--url", "https://b.example")
    result = prodwheels_json("publish", *flags)
    assert result["exported"] == str(site)
    assert result["install"]["cu130"][0].startswith("pip install --index-url https://b.example/")
    assert index.state().url == "https://a.example"
    first = {path: path.stat().st_ino for path in (site / "files").iterdir()}
    index.add(pinned_pair(tmp_path, "2+rocm7.2"), name="two")
    index.export(site)
    assert {path: path.stat().st_ino for path in first} == first
    for change in (lambda: None, index.roll_back, lambda: index.drop(["two"])):
        change()
        index.export(site)
        for folder in ("simple", "staging", "whl/cu130"):
            assert offered(site, folder) == offered(index.path, folder)
    assert not list(site.glob("whl/rocm7.2/**/index.*"))
    assert "https://b.example/whl/cu130/" in (site / "index.html").read_text()
    assert not [
        p for p in site.rglob("*") if p.is_symlink() or (p.is_file() and p.stat().st_nlink > 1)
    ]


def test_an_export_that_stops_at_any_step_serves_whole_sets_and_is_finished(
    index, tmp_path, monkeypatch
):
    index.export(tmp_path / "site")
    old, new = index.state().wheels(), pinned_pair(tmp_path, "2+cu130")
    index.add(new, keep=1)
    write = FolderStore.write
    for step in count():
        site, writes = shutil.copytree(tmp_path / "site", tmp_path / f"site{step}"), count()

        def failing(store, name, data, writes=writes, step=step):
            if name.endswith(".html") and next(writes) == step:
                raise KeyboardInterrupt
            write(store, name, data)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(FolderStore, "write", failing)
            index.export(site)
            break
        app, core = ((site / f"whl/cu130/{n}/index.html").read_text() for n in ("app", "app-core"))
        versions = [version for version in ("-1+cu130", "-2+cu130") if version in app]
        assert versions
        assert all(version in core for version in versions)
        assert all((site / "files" / name).exists() for name in old)
        index.export(site)
        assert offered(site, "whl/cu130") == {wheel.name for wheel in new}
    assert step > 10


def test_an_export_replaces_nothing_but_an_earlier_one(index, tmp_path):
    other, changed = Index(tmp_path / "other"), index.export(tmp_path / "changed")
    for one in (other, changed):
        one.add([pure_wheel(tmp_path, "lib")])
    (tmp_path / "theirs/simple").mkdir(parents=True)
    for place, message in (
        (other.path, "no earlier export"),
        (changed.path, "no earlier export"),
        (other.export(tmp_path / "others export").path, "no earlier export"),
        (tmp_path / "theirs", "not made by prodwheels"),
        (index.path, "the index itself"),
        (index.path / "simple/site", "inside it"),
        ("", "is empty"),
    ):
        with pytest.raises(InputError, match=message):
            api.publish(index=index.path, export=place)
    assert len(offered(changed.path)) == 3


def test_an_export_is_whole_and_stays_an_export_when_it_is_mended(tmp_path, index):
    copy = index.export(tmp_path / "site")
    assert copy.is_whole()
    (copy.path / "simple/app/index.html").unlink()
    assert not copy.is_whole()
    copy.mend()
    assert copy.is_whole()
    assert not [path for path in copy.path.rglob("*") if path.is_symlink()]
    index.add(pinned_pair(tmp_path, "2"))
    assert offered(index.export(copy.path).path) == offered(index.path)
