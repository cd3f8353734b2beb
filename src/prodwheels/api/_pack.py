"""`api.pack`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prodwheels import archive, arguments
from prodwheels.api._call import Succeeded, api_call, as_printed
from prodwheels.arguments import Paths, StrPath
from prodwheels.progress import Progress


@dataclass(frozen=True)
class PackResult(Succeeded):
    wheel: Path
    size: int

    def to_json(self) -> dict[str, Any]:
        return as_printed({"wheel": self.wheel, "size": self.size})


def pack(
    folders: Paths,
    *,
    output_dir: StrPath,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> PackResult:
    """Pack one unpacked wheel."""
    with api_call(progress):
        (folder,) = arguments.exactly(1, folders, "one unpacked wheel")
        arguments.require_positive("--jobs", jobs)
        wheel = archive.pack(folder, Path(output_dir), threads=jobs)
        return PackResult(wheel, wheel.stat().st_size)
