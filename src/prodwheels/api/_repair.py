"""`api.repair`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prodwheels import arguments
from prodwheels.api._call import Succeeded, api_call, as_printed
from prodwheels.arguments import Paths, StrPath, Texts
from prodwheels.errors import InputError
from prodwheels.progress import Progress
from prodwheels.repair import RepairOptions, repair_wheel
from prodwheels.repair import RepairResult as RepairedWheel


@dataclass(frozen=True)
class RepairResult(RepairedWheel, Succeeded):
    def to_json(self) -> dict[str, Any]:
        return as_printed(super().to_json())


def repair(
    wheels: Paths,
    *,
    output_dir: StrPath,
    with_: Paths | None = None,
    dlopen: Texts | None = None,
    global_: Texts | None = None,
    allow_external: Texts | None = None,
    graft_from: Paths | None = None,
    local_version: str | None = None,
    progress: Progress | None = None,
) -> RepairResult:
    """Give one wheel its preload shim, search paths, pins and platform tag."""
    with api_call(progress) as reporter:
        (wheel,) = arguments.exactly(1, wheels, "one wheel")
        folders = arguments.paths(graft_from)
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"--graft-from {folder} is not a folder", "Check the path.")
        options = RepairOptions(
            dlopen=arguments.words(dlopen),
            global_libraries=arguments.words(global_),
            allow_external=arguments.words(allow_external),
            graft_from=folders,
            local_version=local_version and local_version.removeprefix("+"),
        )
        providers = arguments.paths(with_)
        result = repair_wheel(wheel, providers, Path(output_dir), options, reporter.status)
        return RepairResult(**vars(result))
