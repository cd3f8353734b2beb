"""A set of wheels, reduced to what `diff` compares, so that the wheels need not be kept."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from prodwheels.archive import DamagedArchive, find_wheels
from prodwheels.errors import InputError
from prodwheels.files import read_text, write_text
from prodwheels.scan import Rules, WheelReport, bundled_evidence, installed_path, scan_wheels

_FORMAT = 1
_VERSIONED_FOLDER = re.compile(r"^([^/-]+)-[^/]+(\.dist-info/|\.data/)")


class LibrarySummary(BaseModel, frozen=True):
    name: str
    needed: tuple[str, ...]


class WheelSummary(BaseModel, frozen=True):
    name: str
    version: str
    variant: str  # What tells it from other wheels of its name, as in "rocm cp312 x86_64".
    size: int
    requires: tuple[str, ...]
    features: tuple[str, ...]
    libraries: dict[str, LibrarySummary]
    targets: dict[str, tuple[str, ...]]  # For each library, and each folder of kernel data.
    files: dict[str, tuple[int, int]]  # Size and CRC.


class Summary(BaseModel, frozen=True):
    format: Literal[1] = 1
    wheels: tuple[WheelSummary, ...]

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json() + "\n")


def summarize(wheels: Sequence[Path], *, evidence: Rules | None = None) -> Summary:
    """Scan wheels into a summary. `evidence` defaults to that of the bundled recipes."""
    found = []
    for report in scan_wheels(
        wheels, evidence=bundled_evidence() if evidence is None else evidence
    ):
        if isinstance(report, DamagedArchive):
            raise report
        if report.unreadable:  # Its libraries would look as if they had been removed.
            raise DamagedArchive(report.path, report.unreadable[0])
        found.append(_summary(report))
    return Summary(wheels=tuple(found))


def load_summary(path: Path, *, evidence: Rules | None = None) -> Summary:
    """Summarize a wheel or a folder of wheels, or read a `.json` file that `Summary.save` wrote."""
    if path.suffix.lower() != ".json" or path.is_dir():
        return summarize(find_wheels([path]), evidence=evidence)
    hint = "Give a file that `prodwheels diff --save` wrote, or the wheels themselves."
    try:
        data = json.loads(read_text(path))
        version = data.get("format") if isinstance(data, dict) else None
        if isinstance(version, int) and version > _FORMAT:
            raise InputError(f"{path} has the newer format {version}", "Upgrade prodwheels.")
        if version != _FORMAT:
            raise InputError(f"{path} is not the summary of a set", hint)
        return Summary.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{path}: {where}: {first['msg']}", hint) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}", hint) from error


def _summary(report: WheelReport) -> WheelSummary:
    targets = {b.path: b.code.counts for b in report.binaries}
    targets |= {data.path: data.code.counts for data in report.kernel_data}
    return WheelSummary(
        name=report.name,
        version=str(report.version),
        variant=" ".join(report.variant.words),
        size=report.size,
        requires=report.requires,
        features=report.features,
        libraries={
            _stable(b.path): LibrarySummary(
                name=b.elf.soname or b.path.rpartition("/")[2], needed=b.elf.needed
            )
            for b in report.binaries
            if b.elf.loadable
        },
        targets={_stable(path): tuple(counts) for path, counts in targets.items() if counts},
        files={_stable(member.name): (member.size, member.crc) for member in report.members},
    )


def _stable(path: str) -> str:
    """A path without the version, which would make every release's metadata a new file."""
    return _VERSIONED_FOLDER.sub(r"\1\2", installed_path(path))
