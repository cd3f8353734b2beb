"""Fetching the newest wheels of a package index, to learn what an install from it should do."""

import base64
import hashlib
import os
import re
import ssl
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from html.parser import HTMLParser
from http.client import HTTPException
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import Request, urlopen

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.owned import OwnedFolder
from prodwheels.process.redact import redactor
from prodwheels.smoke.installers import pip_certificates

_MOST_PROJECTS = 50
_MOST_PAGE_BYTES = 32 << 20
_TIMEOUT_SECONDS = 60
# What tells variants apart in a local version: rocm, cu or cpu, after a commit if there is one.
_VENDOR = re.compile(r"(?:git[0-9a-f]+\.)?([a-z]*)")


def index_url(source: str) -> str | None:
    """The URL that `source` stands for, or None if it is wheels on disk."""
    if re.match(r"(?i)(https?|file)://", source):
        return source.rstrip("/") + "/"
    if "://" in source:
        raise InputError(
            f"cannot read {_shown(source)}", "An index is at https://, http:// or file://."
        )
    for folder in (Path(source, "simple"), Path(source)):
        if (folder / "index.html").is_file() and not any(Path(source).glob("*.whl")):
            return folder.absolute().as_uri() + "/"
    return None


def fetch_newest(
    index: str, packages: Sequence[str], tags: Collection[Tag], folder: Path
) -> list[Path]:
    """For each project and vendor, the newest wheel that the interpreter can install."""
    wheels = []
    for requirement in map(_requirement, packages or _projects(index)):
        newest: dict[str, tuple[Version, str, str]] = {}
        for url in _links(urljoin(index, f"{canonicalize_name(requirement.name)}/")):
            file = unquote(urlsplit(url).path).rpartition("/")[2]
            try:
                _, version, _, wheel_tags = parse_wheel_filename(file)
            except ValueError:
                continue
            wanted = requirement.specifier.contains(version, prereleases=True)
            if wanted and any(tag in tags for tag in wheel_tags):
                vendor = _VENDOR.findall(version.local or "")[0]
                newest[vendor] = max(newest.get(vendor, (version, "", "")), (version, file, url))
        if packages and not newest:
            raise InputError(
                f"{_shown(index)} has no wheel of {requirement} for this Python",
                "Check --package and --python.",
            )
        wheels += [_download(url, folder / file) for _, file, url in newest.values()]
    if not wheels:
        raise InputError(f"{_shown(index)} has no wheel for this Python", "Check --python.")
    return list(dict.fromkeys(wheels))


def _requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise InputError(f"'{text}' names no package", "Write it as torch or torch==2.9.") from None


def _projects(index: str) -> list[str]:
    names = [urlsplit(url).path.rstrip("/").rpartition("/")[2] for url in _links(index)]
    if len(names) > _MOST_PROJECTS:
        raise InputError(
            f"{_shown(index)} has {len(names)} projects", "Choose some with --package."
        )
    return names


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "a" and "data-yanked" not in attributes and (href := attributes.get("href")):
            self.targets.append(href)


def _links(page: str) -> list[str]:
    local = page.startswith("file:")
    with _opened(page + "index.html" * local) as response:
        anchors = _Anchors()
        anchors.feed(response.read(_MOST_PAGE_BYTES).decode(errors="replace"))
    urls = (urljoin(page, target) for target in anchors.targets)
    return [url for url in urls if local or urlsplit(url).scheme in ("http", "https")]


def _download(url: str, path: Path) -> Path:
    digest = hashlib.sha256()
    with OwnedFolder(path.parent).write(path) as file:
        for chunk in _chunks(url):
            digest.update(chunk)
            file.write(chunk)
    algorithm, _, promised = urlsplit(url).fragment.partition("=")
    if algorithm == "sha256" and promised.lower() != digest.hexdigest():
        raise ProdwheelsError(
            f"{_shown(url)} does not have the hash that the index gives for it",
            "Run again; if it stays so, the index or a cache in front of it is damaged.",
        )
    return path


def _chunks(url: str) -> Iterator[bytes]:
    with _opened(url) as response:
        while chunk := response.read(1 << 20):
            yield chunk


@contextmanager
def _opened(url: str) -> Iterator[IO[bytes]]:
    try:
        parts = urlsplit(url)
        credentials, _, host = parts.netloc.rpartition("@")
        request = Request(parts._replace(netloc=host, fragment="").geturl())
        if credentials:
            pair = unquote(credentials) + ":" * (":" not in credentials)
            token = base64.b64encode(pair.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        trust = None if parts.scheme == "file" else _trust()
        with urlopen(request, timeout=_TIMEOUT_SECONDS, context=trust) as response:
            yield response
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        raise InputError(
            _shown(f"cannot read {url}: {reason}"),
            "Name its certificate's authority in pip's `cert` setting, or in PIP_CERT."
            if isinstance(reason, ssl.SSLCertVerificationError)
            else "Check the index's address, which usually ends in /simple/.",
        ) from None


@cache
def _trust() -> ssl.SSLContext:
    """The system's authorities and pip's: a private index is often known to pip alone."""
    context = ssl.create_default_context()
    if (file := pip_certificates()) and Path(file).is_file():
        context.load_verify_locations(file)
    return context


def _shown(text: str) -> str:
    return redactor(os.environ)(text)
