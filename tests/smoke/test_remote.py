"""Choosing and downloading the wheels of an index, from servers on loopback."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from packaging.tags import Tag

from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.index import Index
from prodwheels.smoke.remote import fetch_newest, index_url
from prodwheels.smoke.run import interpreter_tags
from support.releasing import pure_wheel, served

WHEEL = "app-1-py3-none-any.whl"
HTML = {"Content-Type": "text/html"}
JSON = {"Content-Type": "application/vnd.pypi.simple.v1+json"}


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setattr("prodwheels.smoke.index_client.pip_certificates", lambda: None)  # Slow.

    def fetch(source, packages=("app",)):
        tags = {Tag("py3", "none", "any")}
        paths = fetch_newest(index_url(str(source)), packages, tags, tmp_path / "got")
        return sorted(path.name for path in paths)

    return fetch


@contextmanager
def answering(answers):
    """A server with a status, headers and body for each path, and the logins sent to it."""
    logins = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append(self.headers.get("Authorization"))
            status, headers, body = answers.get(self.path, (404, {}, ""))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", logins
        finally:
            server.shutdown()


def page(target):
    return 200, HTML, f'<a href="{target}">file</a>'


def test_the_newest_wheel_of_each_vendor_that_is_not_yanked(tmp_path, fetch):
    index = Index(tmp_path / "feed@Release é #1")
    for version in ("1+cpu", "2+cpu", "1+rocm7", "3+cpu"):
        index.add([pure_wheel(tmp_path, "app", version=version)])
    index.roll_back()
    newest = ["app-1+rocm7-py3-none-any.whl", "app-2+cpu-py3-none-any.whl"]
    assert fetch(index.path, ()) == newest
    for as_json in (False, True):
        with served(tmp_path, as_json=as_json) as (url, _):
            assert fetch(f"{url}/feed@Release é %231/simple") == newest


def test_a_label_names_the_same_vendor_as_for_every_other_command(tmp_path, fetch):
    index = Index(tmp_path / "index")
    for version in ("1+devrocm7", "2+acme.rocm7", "2+acme.cu130"):
        index.add([pure_wheel(tmp_path, "app", version=version)])
    assert [name.split("-")[1] for name in fetch(index.path)] == ["2+acme.cu130", "2+acme.rocm7"]


@pytest.mark.parametrize("login", ["user:s3cret", "t0ken"])
def test_a_login_goes_to_the_index_and_to_no_other_server(fetch, login):
    pages = {}
    with answering({"/f": (200, {}, "")}) as (other, leaked), answering(pages) as (url, logins):
        pages["/app/"] = (302, {"Location": "/moved/"}, "")
        pages["/moved/"] = page(f"{url}/{WHEEL}")
        pages[f"/{WHEEL}"] = (302, {"Location": f"{other}/f"}, "")
        assert fetch(url.replace("//", f"//{login}@")) == [WHEEL]
    assert ([*map(bool, logins)], leaked) == ([True] * 3, [None])


def test_a_server_cannot_name_a_local_file(tmp_path, fetch):
    local = pure_wheel(tmp_path, "app").as_uri()
    with answering({"/app/": page(local)}) as (url, _), pytest.raises(InputError, match="no wheel"):
        fetch(url)
    pages = {"/app/": page(f"/{WHEEL}"), f"/{WHEEL}": (302, {"Location": local}, "")}
    with answering(pages) as (url, _), pytest.raises(InputError, match="cannot read"):
        fetch(url)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, {}, ""), "401"),
        ((503, {}, ""), "503"),
        ((302, {"Location": "/app/"}, ""), "redirects"),
        ((200, {"Content-Type": "image/png"}, ""), "image/png"),
        ((200, JSON, "[]"), "cannot read"),
        ((200, JSON, "{"), "cannot read"),
        (page(f"/lost/{WHEEL}"), "404"),
        (page(f"/{WHEEL}"), "complete message body"),
    ],
)
def test_a_broken_index_is_named_without_its_password(tmp_path, fetch, answer, cause):
    pages = {"/app/": answer, f"/{WHEEL}": (200, {"Content-Length": "9"}, "cut")}
    with answering(pages) as (url, _), pytest.raises(InputError, match=cause) as caught:
        fetch(url.replace("//", "//user:s3cret@"))
    assert "s3cret" not in caught.value.message
    assert not list(tmp_path.glob("got/*"))


@pytest.mark.parametrize("algorithm", ["sha256", "sha512"])
def test_a_download_is_kept_only_if_it_has_its_hash(tmp_path, fetch, algorithm):
    digest = hashlib.new(algorithm, b"sound").hexdigest().upper()
    pages = {"/app/": page(f"/{WHEEL}#{algorithm}={digest}"), f"/{WHEEL}": (200, {}, "other")}
    with answering(pages) as (url, _):
        with pytest.raises(ProdwheelsError, match="does not have the hash"):
            fetch(url)
        assert not list(tmp_path.glob("got/*"))
        pages[f"/{WHEEL}"] = (200, {}, "sound")
        assert fetch(url) == [WHEEL]


def test_pypy_takes_its_own_wheels_and_not_cpythons(tmp_path):
    pypy = tmp_path / "pypy3"
    pypy.write_text("#!/bin/sh\necho pypy 9 pypy39-pp73\n")  # As PyPy 7.3.11 answers.
    pypy.chmod(0o755)
    tags = interpreter_tags(pypy)
    assert {tag.abi for tag in tags} == {"pypy39_pp73", "none"}
    assert Tag("pp39", "none", "any") in tags  # As pip has it.
