"""What a wheel is made of, and the limits on what we accept."""

import re
import stat
from dataclasses import dataclass
from pathlib import Path

from prodwheels.errors import InputError

MAX_MEMBER_BYTES = 16 << 30
MAX_WHEEL_BYTES = 64 << 30
MAX_MEMBERS = 1_000_000
MAX_LISTING_BYTES = 128 << 20  # The ZIP directory, and RECORD.
MAX_TEXT_BYTES = 16 << 20
MAX_DEPTH = 64
CHUNK_BYTES = 1 << 20

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_NOT_UNICODE = re.compile("[\ud800-\udfff]")
# Nearly every name, and well within each limit: one test for these saves the seven others.
_ORDINARY_NAME = re.compile(r"(?:\w[\w.+-]{0,99}+/){0,16}+\w[\w.+-]{0,199}", re.ASCII)
_DRIVE = re.compile(r"[A-Za-z]:/")
_MAX_NAME_BYTES = 2048  # Half of PATH_MAX: the rest is for where it is installed.
_MAX_PART_BYTES = 255
_MAX_SHOWN = 300


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    size: int
    mode: int  # Permission bits.
    crc: int
    compressed_size: int
    method: int
    offset: int  # Of the local header.
    flags: int = 0
    file_type: int = stat.S_IFREG


@dataclass(frozen=True, slots=True)
class RecordEntry:
    hash: str  # As RECORD spells it, "sha256=...", or empty.
    size: int | None


@dataclass(frozen=True, slots=True)
class ArchiveProblem:
    """One way in which an archive is damaged. `member` is empty for the whole file."""

    member: str
    message: str
    is_stale: bool = False  # The member is whole, and RECORD describes other content.

    def __str__(self) -> str:
        name = self.member if self.member.isprintable() else ascii(self.member)
        name = name if len(name) <= _MAX_SHOWN else f"{name[:_MAX_SHOWN]}..."
        return f"{name}: {self.message}" if name else self.message


class DamagedArchive(InputError):
    """A wheel, or one member of it, cannot be read safely."""

    def __init__(self, path: Path, problem: ArchiveProblem, hint: str = "") -> None:
        super().__init__(f"{path}: {problem}", hint or "Download or build the wheel again.")
        self.path = path
        self.problem = problem


def name_fault(name: str) -> str:
    """Why no installer should write a member of this name, or "" if one may."""
    if _ORDINARY_NAME.fullmatch(name):
        return ""
    parts = name.split("/")
    if name.startswith("/") or ".." in parts or _DRIVE.match(name):
        return "the name escapes the folder that the wheel is unpacked into"
    if "" in parts or "." in parts or "\\" in name:
        return "the name is not a plain relative path"
    if _CONTROL_CHARACTER.search(name):
        return "the name has a control character"
    if _NOT_UNICODE.search(name):
        return "the name is not UTF-8"
    encoded = name.encode()
    if len(encoded) > _MAX_NAME_BYTES or max(map(len, encoded.split(b"/"))) > _MAX_PART_BYTES:
        return "the name is too long for a file system"
    return f"the name is more than {MAX_DEPTH} folders deep" if len(parts) > MAX_DEPTH + 1 else ""
