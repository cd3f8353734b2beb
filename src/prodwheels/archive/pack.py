"""An unpacked wheel back into a wheel."""

import re
from collections.abc import Iterator
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

from prodwheels.archive.distinfo import wheel_filename
from prodwheels.archive.writer import WheelWriter
from prodwheels.errors import InputError
from prodwheels.files import read_text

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
    files = sorted(
        _walk(folder, "", folder.resolve(), ()),
        key=lambda item: (item[0].startswith(f"{dist_info.name}/"), item[0]),
    )
    with WheelWriter(wheel, threads=threads) as writer:
        for name, path in files:
            writer.add_file(name, path)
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
    if not canonicalize_name(dist_info.name).startswith(f"{canonicalize_name(name)}-"):
        raise InputError(
            f"{dist_info} is not named after {name}, which its METADATA describes",
            f"Rename it to {'-'.join(filename.split('-')[:2])}.dist-info.",
        )
    return filename


def _headers(path: Path) -> Message:
    return HeaderParser().parsestr(read_text(path))


def _walk(
    folder: Path, prefix: str, root: Path, parents: tuple[Path, ...]
) -> Iterator[tuple[str, Path]]:
    """Member names and their files. A wheel has no links, so a link stands for its target."""
    parents = (*parents, folder.resolve())
    for path in folder.iterdir():
        if path.is_symlink() and (fault := _link_fault(path, root, parents)):
            raise InputError(f"{path} is a link {fault}", "Replace it with a copy, or remove it.")
        if path.is_dir():
            yield from _walk(path, f"{prefix}{path.name}/", root, parents)
        else:
            yield prefix + path.name, path


def _link_fault(link: Path, root: Path, parents: tuple[Path, ...]) -> str:
    if not link.exists():
        return "to nothing"
    if not link.resolve().is_relative_to(root):
        return f"that leads out of {root}"
    return "to a folder that contains it" if link.resolve() in parents else ""
