"""Reading the files that people write, and writing files whole or not at all."""

import fcntl
import glob
import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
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
    """A file that takes the name `path` only if the block ends without an error.

    Where the file system allows, it has no name until then, so that even SIGKILL leaves no
    gigabytes behind. Elsewhere, as on NFS, the next write to `path` clears what a kill left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    with ExitStack() as stack:
        stack.callback(partial.unlink, missing_ok=True)
        try:
            open_files = os.open("/proc/self/fd", os.O_PATH)
            stack.callback(os.close, open_files)
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
            is_nameless = True
        except OSError:
            _clear_partials(path)
            descriptor = os.open(partial, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666)
            is_nameless = False
        stack.callback(os.close, descriptor)
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        # A duplicate, since NFS reports a full disk on closing, and the lock must last longer.
        with open(os.dup(descriptor), "wb") as file:
            yield file
        if is_nameless:
            os.link(str(descriptor), partial, src_dir_fd=open_files)
        partial.replace(path)


def _clear_partials(path: Path) -> None:
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        # The writer of an empty one may be about to lock it.
        with suppress(OSError):
            if not partial.is_symlink() and partial.stat().st_size:
                with partial.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write atomically, and not at all if nothing changed: build tools go by timestamps."""
    data = text.encode()
    if path.is_file() and not path.is_symlink() and path.read_bytes() == data:
        return
    with atomic_write(path) as file:
        file.write(data)
