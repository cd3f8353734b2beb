"""A wheel's file name, and the text of the files in its .dist-info folder."""

import base64
import csv
import io
import re
from collections.abc import Iterable, Mapping
from email.message import Message
from email.parser import HeaderParser

from packaging.tags import parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from prodwheels import __version__
from prodwheels.archive.model import RecordEntry
from prodwheels.errors import InputError

# The specification: any of hashlib's guaranteed algorithms that is as good as SHA-256.
RECORD_HASHES = frozenset(
    ("sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s")
)
# What the specification recommends for a script's entry point. uv 0.14 and PyPI demand it.
SCRIPT_NAME = re.compile(r"[\w.-]+")

_MAX_HEADER_BYTES = 2 << 20
_HEADER_END = re.compile(rb"\n\r?\n")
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
    """The text of METADATA. `fields` are more headers, such as `("Requires-Dist", "numpy")`."""
    return _headers([("Metadata-Version", "2.4"), ("Name", name), ("Version", version), *fields])


def wheel_text(tags: Iterable[str], *, purelib: bool = False) -> str:
    """The text of WHEEL. Each tag is whole, such as `py3-none-any`."""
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


def parse_headers(data: bytes) -> Message:
    """Parse the headers of METADATA or WHEEL. Raises ValueError if there are too many."""
    if end := _HEADER_END.search(data):
        data = data[: end.start() + 1]
    if len(data) > _MAX_HEADER_BYTES:
        raise ValueError(f"its headers may have {_MAX_HEADER_BYTES >> 20} MiB at most")
    # Not packaging.metadata: `WheelReader.metadata` is a Message, and that wrapper of this parser
    # sets aside every Requires-Dist if one of them is not UTF-8.
    return HeaderParser().parsestr(data.decode("utf-8-sig", "replace"))


def encoding_fault(data: bytes) -> str:
    """Why installers cannot read METADATA or WHEEL as text, or "" if they can."""
    try:
        has_mark = data.decode().startswith("\ufeff")
    except UnicodeDecodeError:
        return "it is not UTF-8 text"
    return "it starts with a byte-order mark, which installers refuse" if has_mark else ""


def wheel_version_fault(headers: Message) -> str:
    """Why installers refuse a WHEEL file, or "" if they do not."""
    version = str(headers.get("Wheel-Version", "")).strip()
    if re.fullmatch(r"1\.\d+", version):
        return ""
    return f"its Wheel-Version is {version[:20]!r}, and installers know only 1.x"


def unrecorded_names(dist_info: str) -> frozenset[str]:
    """RECORD and its signatures, which RECORD cannot hash."""
    return frozenset(f"{dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s"))


def record_hash(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def parse_record(data: bytes, max_lines: int) -> dict[str, RecordEntry]:
    """Parse a wheel's RECORD. Raises ValueError, naming the line."""
    if max(data.count(b"\n"), data.count(b"\r")) > max_lines:
        raise ValueError("it has far more lines than the archive has members")
    text = data.decode("utf-8-sig")
    lines = io.StringIO(text, newline="")
    # As installer.records reads it, which takes longer to import than this does to run.
    rows = filter(None, csv.reader(lines))
    try:
        return {
            name.replace("\\", "/"): RecordEntry(digest.rstrip("="), int(size) if size else None)
            for name, digest, size in rows
        }
    except (ValueError, csv.Error):
        number = len(text[: lines.tell()].encode().splitlines())
        raise ValueError(f"line {number} is not 'path,hash,size'") from None


def record_text(entries: Mapping[str, RecordEntry]) -> str:
    text = io.StringIO()
    rows = ((name, entry.hash, entry.size) for name, entry in entries.items())
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
