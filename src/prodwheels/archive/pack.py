"""An unpacked wheel back into a wheel."""

import os
import re
from collections.abc import Iterator
from email.message import Message
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

from prodwheels.archive.distinfo import (
    encoding_fault,
    parse_headers,
    wheel_filename,
    wheel_version_fault,
)
from prodwheels.archive.model import MAX_DEPTH, MAX_TEXT_BYTES
from prodwheels.archive.writer import WheelWriter, refuse_beyond_limits
from prodwheels.errors import InputError

_MAX_FOLDERS = 100_000
_UNPACK_HINT = "Give the folder that a wheel was unpacked into."


def pack(folder: Path, output_dir: Path, *, threads: int | None = None) -> Path:
    """Pack `folder`, named by its own METADATA and WHEEL, and return the wheel's path."""
    dist_info = _find_dist_info(folder)
    if output_dir.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"the output folder {output_dir} is inside {folder}, and would be packed too",
            "Choose another --output-dir.",
        )
    wheel = output_dir / _filename(dist_info)
    # The metadata goes last, where installers that read by range requests look for it.
    names = sorted(
        _names(folder, wheel.name), key=lambda n: (n.startswith(f"{dist_info.name}/"), n)
    )
    with WheelWriter(wheel, threads=threads) as writer:
        for name in names:
            writer.add_file(name, folder / name)
    return wheel


def _find_dist_info(folder: Path) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder", _UNPACK_HINT)
    found = [path for path in folder.glob("*.dist-info") if path.is_dir()]
    if len(found) != 1:
        message = f"{folder} has {len(found)} .dist-info folders, and a wheel has one"
        raise InputError(message, _UNPACK_HINT)
    return found[0]


def _filename(dist_info: Path) -> str:
    metadata, wheel = _headers(dist_info / "METADATA"), _headers(dist_info / "WHEEL")
    name, version = (str(metadata.get(key, "")).strip() for key in ("Name", "Version"))
    tags = [tag.strip() for tag in wheel.get_all("Tag", [])]
    if not tags:
        raise InputError(f"{dist_info / 'WHEEL'} has no Tag", "Add one, such as Tag: py3-none-any.")
    try:
        filename = wheel_filename(name, version, tags, wheel.get("Build", "").strip())
        parse_wheel_filename(filename)
        if not re.fullmatch(r"[\w.+!-]+", filename):
            raise ValueError(f"{filename!r} is not a file name")
    except ValueError as error:
        raise InputError(
            f"{dist_info} does not give a wheel's name: {error}",
            "Correct Name and Version in METADATA, or Tag and Build in WHEEL.",
        ) from error
    if fault := wheel_version_fault(wheel):
        raise InputError(f"{dist_info / 'WHEEL'}: {fault}", "Start it with Wheel-Version: 1.0.")
    if not canonicalize_name(dist_info.name).startswith(f"{canonicalize_name(name)}-"):
        raise InputError(
            f"{dist_info} is not named after {name}, which its METADATA describes",
            f"Rename it to {'-'.join(filename.split('-')[:2])}.dist-info.",
        )
    return filename


def _headers(path: Path) -> Message:
    try:
        if not path.is_file():  # A pipe would never end.
            raise ValueError("it is missing, or not a regular file")
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise ValueError(f"it may have {MAX_TEXT_BYTES >> 20} MiB at most")
        if fault := encoding_fault(data := path.read_bytes()):
            raise InputError(f"{path}: {fault}", "Save it as plain UTF-8.")
        return parse_headers(data)
    except ValueError as error:
        raise InputError(f"{path}: {error}", _UNPACK_HINT) from error


def _names(top: Path, wheel: str) -> list[str]:
    """The members. A wheel has no links, so a link stands for its target."""
    names: list[str] = []
    root, total, folders = os.path.realpath(top), 0, 0
    # A few links to folders can stand for any number of copies, so each is listed only once.
    listing = cache(lambda folder: list(_entries(folder, root)))
    # Each folder's prefix, and the real paths of those that lead to it and of itself.
    pending: list[tuple[str, tuple[str, ...]]] = [("", (root,))]
    while pending:
        prefix, parents = pending.pop()
        if (folders := folders + 1) > _MAX_FOLDERS or len(parents) > MAX_DEPTH + 1:
            limit = f"{_MAX_FOLDERS:,} folders, {MAX_DEPTH} deep"
            raise InputError(f"{top} has too many folders: the limit is {limit}", _UNPACK_HINT)
        for name, real_folder, size in listing(parents[-1]):
            if real_folder in parents:
                raise _bad_link(top / prefix / name, "to a folder that contains it")
            if real_folder:
                pending.append((f"{prefix}{name}/", (*parents, real_folder)))
            else:
                names.append(prefix + name)
                total += size
                refuse_beyond_limits(wheel, len(names), total, names[-1], size)
    return names


def _entries(folder: str, root: str) -> Iterator[tuple[str, str, int]]:
    """Each one's name, and its real path if it is a folder or else its size."""
    with os.scandir(folder) as entries:
        for entry in entries:
            real = entry.path
            if entry.is_symlink():
                if not os.path.exists(real):
                    raise _bad_link(Path(entry), "to nothing")
                if not Path(real := os.path.realpath(real)).is_relative_to(root):
                    raise _bad_link(Path(entry), f"that leads out of {root}")
            yield (
                (entry.name, real, 0) if entry.is_dir() else (entry.name, "", entry.stat().st_size)
            )


def _bad_link(link: Path, fault: str) -> InputError:
    return InputError(f"{link} is a link {fault}", "Replace it with a copy, or remove it.")
