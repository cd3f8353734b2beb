"""The devel root: one ROCm prefix, assembled from all the installed SDK wheels on first use.

Wheels cannot hold links, so the devel wheel lists them. Its files stay where pip put them,
which lets a damaged or deleted root be assembled again.
"""

import csv
import fcntl
import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import _loader, _registry
from ._dist_info import ALL_PACKAGES

ROOT_NAME = "_rocm_sdk_devel"
_LINKS_FORMAT = 1
_STAMP = ".assembled"


def devel_package() -> Path | None:
    """The folder of the devel wheel, if it is installed."""
    folders = map(Path, _loader.package_folders("rocm_sdk_devel"))
    return next((folder for folder in folders if (folder / "links.json").is_file()), None)


def get_devel_root() -> Path:
    """The root, whole and current: in site-packages, or if that is read-only, in a user cache."""
    package = devel_package()
    if package is None:
        raise ModuleNotFoundError(
            "The ROCm development files are not installed. "
            f"Install them: pip install 'rocm[devel]=={_registry.WHEEL_VERSION}'",
            name="rocm_sdk_devel",
        )
    tree = _Tree(package)
    beside = package.parent / ROOT_NAME
    if tree.is_at(beside):
        return beside
    root = beside if os.access(package.parent, os.W_OK) else _cache(package) / ROOT_NAME
    with _locked(package):
        if not tree.is_at(root):
            if root == beside:
                _record(package, tree.names())
            try:
                tree.assemble(root)
            except OSError as error:
                hint = (
                    "" if root == beside else " Set XDG_CACHE_HOME to a folder that you may write."
                )
                raise type(error)(f"Could not assemble {root}: {error}.{hint}") from error
    return root


class _Tree:
    """What the root should hold, given the wheels that are installed now."""

    def __init__(self, package: Path) -> None:
        links, core_only = _links(package)
        folders = (entry.folder() for name, entry in ALL_PACKAGES.items() if name != "devel")
        self.files: dict[str, Path] = {}
        for folder in (Path(folder) for folder in folders if folder):
            self.files.update(file for file in _files_in(folder) if file[0] not in core_only)
        self.files.update(_files_in(package / "files"))
        self.links = {name: to for name, to in links.items() if name not in self.files}
        digest = hashlib.sha256(repr(self.links).encode())
        for name, path in self.files.items():
            status = path.stat()
            digest.update(repr((name, status.st_size, int(status.st_mtime))).encode())
        self.stamp = digest.hexdigest().encode()

    def names(self) -> list[str]:
        return [*self.files, *self.links, _STAMP]

    def is_at(self, root: Path) -> bool:
        try:
            current = (root / _STAMP).read_bytes() == self.stamp
        except OSError:
            return False
        return (
            current
            and all(os.path.exists(f"{root}/{name}") for name in self.files)
            and all(os.path.lexists(f"{root}/{name}") for name in self.links)
        )

    def assemble(self, root: Path) -> None:
        partial, old = (root.with_name(f".{root.name}.{state}") for state in ("partial", "old"))
        _remove(partial, old)
        try:
            self._fill(partial)
            if os.path.lexists(root):
                root.rename(old)
            partial.rename(root)
        finally:
            _remove(partial, old)

    def _fill(self, root: Path) -> None:
        for folder in {os.path.dirname(name) for name in self.names()}:
            (root / folder).mkdir(parents=True, exist_ok=True)
        root = root.resolve()
        for name, source in self.files.items():
            # Programs and CMake files find the root from their own real path.
            if name.endswith(".cmake") or "bin" in name.split("/") or name.startswith("libexec/"):
                try:
                    os.link(source, root / name)
                except OSError:
                    shutil.copy(source, root / name)
            else:
                (root / name).symlink_to(os.path.relpath(source, (root / name).parent))
        for name, target in self.links.items():
            (root / name).symlink_to(target)
        (root / _STAMP).write_bytes(self.stamp)


def _links(package: Path) -> tuple[dict[str, str], set[str]]:
    """The root's links, and the files of core's folder that stand in for links there."""
    wanted = _registry.WHEEL_VERSION
    # One SDK's headers and links must not be laid over another's libraries.
    if _loader.installed_version(str(package), "rocm-sdk-devel", wanted) in (wanted, ""):
        with suppress(ValueError, LookupError, TypeError):
            listed = json.loads((package / "links.json").read_bytes())
            if listed["format"] == _LINKS_FORMAT:
                return dict(listed["links"]), set(listed.get("core_only", ()))
    raise ImportError(
        f"{package} is damaged, or belongs to another SDK. "
        f"Fix it with: pip install --force-reinstall rocm-sdk-devel=={wanted}"
    )


def _remove(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()
        shutil.rmtree(path, ignore_errors=True)


def _files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    folder = folder.resolve()
    for parent, children, names in os.walk(folder):
        children[:] = sorted(child for child in children if child != "__pycache__")
        inside = parent[len(str(folder)) + 1 :]
        for name in sorted(names):
            yield os.path.join(inside, name), Path(parent, name)


def _cache(package: Path) -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base).absolute() / "rocm_sdk" / hashlib.sha256(bytes(package)).hexdigest()[:16]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock a folder for the length of the block.

    A folder can be locked without the right to write it, and a killed holder lets go.
    """
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _record(package: Path, names: list[str]) -> None:
    """List the root in the devel wheel's RECORD, so that uninstalling the wheel removes it."""
    for record in package.parent.glob("rocm_sdk_devel-*.dist-info/RECORD"):
        rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
        kept = [row for row in rows if row and not row[0].startswith(f"{ROOT_NAME}/")]
        text = io.StringIO()
        csv.writer(text).writerows([*kept, *([f"{ROOT_NAME}/{name}", "", ""] for name in names)])
        # A new file: uv's may be a hard link into its cache.
        with suppress(PermissionError):
            record.with_suffix(".partial").write_bytes(text.getvalue().encode())
            record.with_suffix(".partial").replace(record)
