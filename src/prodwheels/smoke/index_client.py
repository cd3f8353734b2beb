"""Listing and downloading the files of a package index, through unearth."""

import logging
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast
from urllib.parse import unquote, urljoin

import httpx2
from packaging.utils import canonicalize_name
from unearth import HashMismatchError, Link, UnpackError, collector
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import Fetcher, PyPIClient
from unearth.preparer import HashValidator

from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.owned import OwnedFolder
from prodwheels.process.redact import redactor
from prodwheels.smoke.installers import pip_certificates

_TIMEOUT_SECONDS = 60

# Without a handler, its warnings would be printed. Our errors say the same.
logging.getLogger("unearth").addHandler(logging.NullHandler())


class IndexClient:
    """An index at an http://, https:// or file:// URL that ends in a slash.

    unearth's PackageFinder is not used: it takes an index that it cannot read for an empty one.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._is_local = url.lower().startswith("file:")
        # unearth sends a token only if it has a password, even an empty one.
        login = re.sub(r"^(\w+://[^/:@]+)@(?![^/]*@)", r"\1:@", url)
        with _reading(url):
            self._session = PyPIClient(
                auth=MultiDomainBasicAuth(prompting=False, index_urls=[login]),
                verify=True if self._is_local else _authorities(),
                trust_env=not self._is_local,
                timeout=_TIMEOUT_SECONDS,
                follow_redirects=True,
                # A server may not redirect to this machine's files.
                mounts={} if self._is_local else {"file://": None},
            )

    def close(self) -> None:
        self._session.close()

    def projects(self) -> list[str]:
        # unearth reads no list of projects in JSON.
        links = self._links(self._url, {"Accept": "text/html"})
        return [link.parsed.path.rstrip("/").rpartition("/")[2] for link in links]

    def files(self, project: str) -> dict[str, Link]:
        """A project's files that are not yanked, by name."""
        links = self._links(urljoin(self._url, f"{canonicalize_name(project)}/"), {})
        # Not Link.filename, which cuts a path at an @, as in Azure's feed@Release.
        return {unquote(link.parsed.path).rpartition("/")[2]: link for link in links}

    def download(self, link: Link, path: Path) -> None:
        """Write the file to `path`, if it has the hash that the index gives for it."""
        hashes = {name: [values[0].lower()] for name, values in (link.hash_option or {}).items()}
        with _reading(link.url):
            validator = HashValidator(link, hashes)
        with OwnedFolder(path.parent).write(path) as file:
            for chunk in self._chunks(link):
                validator.update(chunk)
                file.write(chunk)
            try:
                validator.validate()
            except HashMismatchError:
                url = redactor(os.environ)(link.url)
                raise ProdwheelsError(
                    f"{url} does not have the hash that the index gives for it",
                    "Run again; if it stays so, the index or a cache in front of it is damaged.",
                ) from None

    def _links(self, url: str, headers: dict[str, str]) -> list[Link]:
        with _reading(url):
            location = Link(f"{url}index.html" if self._is_local else url)
            page = collector.fetch_page(cast(Fetcher, self._session), location, headers)
            is_json = "+json" in page.content_type.lower()
            links = (collector.parse_json_response if is_json else collector.parse_html_page)(page)
            return [
                link
                for link in links
                if not link.is_yanked and (self._is_local or link.parsed.scheme.startswith("http"))
            ]

    def _chunks(self, link: Link) -> Iterator[bytes]:
        with _reading(link.url), self._session.get_stream(link.url_without_fragment) as response:
            if not response.is_success:
                raise UnpackError(f"{response.status_code} {response.reason_phrase}")
            yield from response.iter_bytes(1 << 20)


@contextmanager
def _reading(url: str) -> Iterator[None]:
    """Report a failure to fetch or parse `url` as bad input."""
    try:
        yield
    except (
        *(httpx2.HTTPError, httpx2.InvalidURL, collector.LinkCollectError, UnpackError, OSError),
        *(ValueError, TypeError, AttributeError),  # A page of the wrong shape.
        ImportError,  # A SOCKS proxy, without the package that the message names.
    ) as error:
        raise InputError(
            redactor(os.environ)(f"cannot read {url}: {error}"),
            "Name its certificate's authority in pip's `cert` setting, or in PIP_CERT."
            if "CERTIFICATE_VERIFY_FAILED" in str(error)
            else "Check the index's address, which usually ends in /simple/.",
        ) from None


def _authorities() -> ssl.SSLContext:
    """Trust the system's authorities and pip's: a private index is often known to pip alone."""
    context = ssl.create_default_context()
    if (file := pip_certificates()) and Path(file).is_file():
        context.load_verify_locations(file)
    return context
