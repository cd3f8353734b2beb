"""Where a machine's loader looks for a library, once the binary's own search path has failed."""

import glob
import os
import re
import shutil
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from prodwheels.linkage.files import Files, Library

LOADER_CACHE = Path("/etc/ld.so.cache")


def library_path(env: Mapping[str, str]) -> list[str]:
    """The entries of LD_LIBRARY_PATH."""
    return [entry for entry in re.split("[:;]", env.get("LD_LIBRARY_PATH", "")) if entry]


def configured_folders(root: Path = Path("/")) -> list[str]:
    """The folders of a system's ld.so.conf, then the default ones. They need not be cached yet."""
    listed = _read_config(root, "/etc/ld.so.conf", set())
    return [str(root / folder.lstrip("/")) for folder in dict.fromkeys((*listed, *_defaults()))]


def cached_folders() -> list[str]:
    """The folders that this machine's loader really searches: its cache's, then the defaults."""
    from prodwheels import process

    ldconfig = shutil.which("ldconfig", path="/usr/sbin:/sbin:/usr/bin")
    cache = process.run([ldconfig, "-p"], env={}, check=False).stdout if ldconfig else ""
    folders = (os.path.dirname(path) for path in re.findall(r"=> (/.+)", cache))
    return list(dict.fromkeys((*folders, *_defaults())))


def copies_in(files: Files, folders: Iterable[str | Path], name: str) -> list[Library]:
    """Each distinct library of this name in these folders, the one that would win first."""
    found = (files.find(f"{folder}/{name}") for folder in folders)
    return list(dict.fromkeys(filter(None, found)))


def _defaults() -> Iterator[str]:
    multiarch = sysconfig.get_config_var("MULTIARCH")
    for folder in (*([f"lib/{multiarch}"] if multiarch else []), "lib64", "lib"):
        yield from (f"/{folder}", f"/usr/{folder}")


def _read_config(root: Path, name: str, seen: set[str]) -> Iterator[str]:
    config = root / name.lstrip("/")
    if os.path.realpath(config) in seen or not config.is_file():
        return
    seen.add(os.path.realpath(config))
    for line in os.fsdecode(config.read_bytes()).splitlines():
        words = line.partition("#")[0].split()
        if words[:1] == ["include"]:
            for pattern in words[1:]:
                inside = os.path.join(os.path.dirname(name), pattern).lstrip("/")
                for path in sorted(glob.glob(inside, root_dir=root)):
                    yield from _read_config(root, f"/{path}", seen)
        elif words and words[0].startswith("/"):
            yield line.partition("#")[0].strip()
