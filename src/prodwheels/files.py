"""Reading the files that people write, and writing files whole or not at all."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from prodwheels.errors import InputError


def read_text(path: Path) -> str:
    """Read UTF-8 text, or UTF-16 that starts with a byte-order mark, with any line ending."""
    import webencodings  # Here, to keep --help quick.

    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise InputError(f"{path}:{line}: not UTF-8 text", "Save the file as UTF-8.") from error
    return re.sub(r"\r\n?", "\n", text)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}", "Correct that line.") from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}: not valid JSON: {error.msg}", "Correct that line."
        ) from None
    if not isinstance(data, dict):
        raise InputError(f"{path} does not hold a JSON object", "Check that it is the right file.")
    return data


def sha256_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with _named_at_the_end(partial) as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _named_at_the_end(path: Path) -> Iterator[BinaryIO]:
    """Where the file system allows it, so that even SIGKILL leaves no gigabytes behind."""
    with ExitStack() as stack:
        try:
            open_files = os.open("/proc/self/fd", os.O_PATH)
            stack.callback(os.close, open_files)
            nameless = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        except OSError:
            nameless = None
        with path.open("xb") if nameless is None else open(nameless, "wb") as file:
            yield file
            if nameless is not None:
                os.link(str(nameless), path, src_dir_fd=open_files)


def write_text(path: Path, text: str) -> None:
    """Write atomically, and not at all if nothing changed: build tools go by timestamps."""
    data = text.encode()
    if path.is_file() and not path.is_symlink() and path.read_bytes() == data:
        return
    with atomic_write(path) as file:
        file.write(data)
