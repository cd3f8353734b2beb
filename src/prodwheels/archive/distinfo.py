"""A wheel's file name, and the text of the files in its .dist-info folder."""

import base64
import csv
import io
import re
from collections.abc import Iterable, Mapping

from packaging.tags import parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from prodwheels import __version__
from prodwheels.archive.model import RecordEntry
from prodwheels.errors import InputError

RECORD_HASHES = frozenset({"sha256", "sha384", "sha512", "sha3_256", "sha3_512", "blake2b"})

_LINE_BREAK = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def wheel_filename(name: str, version: str, tags: Iterable[str], build: str = "") -> str:
    """The normalised file name. Each tag is whole, such as `py3-none-any`."""
    parsed = [tag for text in tags for tag in parse_tag(text)]
    parts = (
        canonicalize_name(name).replace("-", "_"),
        str(Version(version)),
        *([build] if build else []),
        ".".join(sorted({tag.interpreter for tag in parsed})),
        ".".join(sorted({tag.abi for tag in parsed})),
        ".".join(sorted({tag.platform for tag in parsed})),
    )
    return "-".join(parts) + ".whl"


def metadata_text(name: str, version: str, fields: Iterable[tuple[str, str]] = ()) -> str:
    """METADATA. `fields` are further headers, such as `("Requires-Dist", "numpy")`."""
    return _headers([("Metadata-Version", "2.4"), ("Name", name), ("Version", version), *fields])


def wheel_text(tags: Iterable[str], *, purelib: bool = False) -> str:
    """WHEEL. Each tag is whole, such as `py3-none-any`."""
    expanded = sorted({str(tag) for text in tags for tag in parse_tag(text)})
    return _headers(
        [
            ("Wheel-Version", "1.0"),
            ("Generator", f"prodwheels {__version__}"),
            ("Root-Is-Purelib", str(purelib).lower()),
            *(("Tag", tag) for tag in expanded),
        ]
    )


def _headers(fields: list[tuple[str, str]]) -> str:
    for key, value in fields:
        if _LINE_BREAK.search(value):
            raise InputError(f"the {key} {value!r} has a line break", "Give it on one line.")
    return "".join(f"{key}: {value}\n" for key, value in fields)


def unrecorded_names(dist_info: str) -> frozenset[str]:
    """RECORD and its signatures, which RECORD cannot hash."""
    return frozenset(f"{dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s"))


def record_hash(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def parse_record(data: bytes) -> dict[str, RecordEntry]:
    """Raises ValueError, naming the line."""
    entries = {}
    rows = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))
    try:
        for row in filter(None, rows):
            name, digest, size = row
            entries[name] = RecordEntry(digest.rstrip("="), int(size) if size else None)
    except (ValueError, csv.Error):
        raise ValueError(f"line {rows.line_num} is not 'path,hash,size'") from None
    return entries


def record_text(entries: Mapping[str, RecordEntry]) -> str:
    text = io.StringIO()
    rows = ((name, entry.hash, entry.size) for name, entry in entries.items())
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
