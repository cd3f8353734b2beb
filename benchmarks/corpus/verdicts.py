"""What `check` says of a set: whole, and with one library taken out."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from prodwheels import api
from prodwheels.archive import WheelReader, WheelWriter
from prodwheels.scan import scan_wheels
from prodwheels.wheelset.findings import Finding


def errors_of(folder: Path) -> list[Finding]:
    """The errors of `prodwheels check FOLDER`, with no options."""
    return [finding for finding in api.check(folder).findings if finding.severity == "error"]


def lay_out(folder: Path, wheels: Sequence[Path], wheel: str = "", member: str = "") -> Path:
    """Fill `folder` with links to the wheels, less `member` of `wheel`, or less all of `wheel`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for path in wheels:
        if path.name != wheel:
            (folder / path.name).symlink_to(path)
        elif member:  # The writer makes a new RECORD, so the archive is not at fault.
            with WheelReader(path) as reader, WheelWriter(folder / path.name) as writer:
                for kept in reader.members:
                    if kept.name != member:
                        writer.copy(reader, kept)
    return folder


@contextmanager
def reusing_scans() -> Iterator[None]:
    """Let `check` read each untouched wheel only once: many checks hold the same gigabytes."""
    kept: dict[Path, Any] = {}

    def scan(paths: Sequence[Path], **options: Any) -> list[Any]:
        real = [path.resolve() for path in paths]
        new = [path for path in real if path not in kept]
        reports = kept | dict(zip(new, scan_wheels(new, **options), strict=True))
        kept.update({p.resolve(): reports[p.resolve()] for p in paths if p.is_symlink()})
        return [reports[path] for path in real]

    with mock.patch("prodwheels.check.run.scan_wheels", scan):
        yield
