"""What a source distribution says of itself, read without building or unpacking it."""

import gzip
import re
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from email.message import Message
from itertools import islice
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import parse_sdist_filename

from prodwheels.archive.distinfo import parse_headers
from prodwheels.archive.model import MAX_TEXT_BYTES
from prodwheels.wheelset.contents import WheelReport

_PKG_INFO = re.compile(r"(\./)?[^/]+/PKG-INFO")
_MAX_MEMBERS = 200_000
_MAX_SEARCHED_BYTES = 2 << 30
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, tarfile.TarError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Sdist:
    path: Path
    metadata: WheelReport | None = None  # As a wheel with no files.
    is_static: bool = False  # Whether its requirements bind the wheels that are built from it.
    why_unread: str = ""


def scan_sdist(path: Path) -> Sdist:
    """A file that cannot be read gives the reason as data."""
    try:
        name, version = parse_sdist_filename(path.name)
        headers = parse_headers(_from_zip(path) if path.suffix == ".zip" else _from_tar(path))
    except (*_DAMAGE, zlib.error) as error:
        return Sdist(path, why_unread=str(error))
    requires, extras = _values(headers, "Requires-Dist"), _values(headers, "Provides-Extra")
    # PEP 643. Before it, PKG-INFO told only what one build had found, if that.
    is_static = not re.fullmatch(r"1\..*|2\.[01]|", "".join(_values(headers, "Metadata-Version")))
    is_static &= "requires-dist" not in map(str.lower, _values(headers, "Dynamic"))
    if not (is_static or requires):
        return Sdist(path, why_unread="its PKG-INFO leaves that to the build")
    metadata = WheelReport(
        path=path,
        size=path.stat().st_size,
        name=name,
        version=version,
        tags=frozenset([Tag("py3", "none", "any")]),
        requires=requires,
        requires_python="".join(_values(headers, "Requires-Python")[:1]),
        extras=extras,
        members=(),
        sources={},
        problems=(),
        unreadable=(),
    )
    return Sdist(path, metadata, is_static)


def _values(headers: Message, key: str) -> tuple[str, ...]:
    return tuple(str(value).strip() for value in headers.get_all(key, []))


class _BoundedGzip(gzip.GzipFile):
    """A gzip file that refuses huge reads.

    tarfile reads an extended header whole, whatever size it claims.
    """

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= MAX_TEXT_BYTES:
            raise ValueError(f"a header in it has more than {MAX_TEXT_BYTES >> 20} MiB")
        return super().read(size)


def _from_tar(path: Path) -> bytes:
    with _BoundedGzip(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in islice(archive, _MAX_MEMBERS):
            is_wanted = member.isfile() and _PKG_INFO.fullmatch(member.name)
            if is_wanted and (file := archive.extractfile(member)):
                return file.read(MAX_TEXT_BYTES)
            if member.offset_data + member.size > _MAX_SEARCHED_BYTES:
                break
    raise ValueError("no PKG-INFO was found in it")


def _from_zip(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        name = next(filter(_PKG_INFO.fullmatch, archive.namelist()), None)
        if not name:
            raise ValueError("no PKG-INFO was found in it")
        with archive.open(name) as file:
            return file.read(MAX_TEXT_BYTES)
