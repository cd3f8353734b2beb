"""`api.sdk`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prodwheels import arguments
from prodwheels.api._call import Succeeded, api_call, as_printed
from prodwheels.api._recipes import parts_of
from prodwheels.arguments import Paths, StrPath, Targets, Texts
from prodwheels.progress import Progress
from prodwheels.sdk import SdkResult as SdkWheels
from prodwheels.sdk import build_sdk


@dataclass(frozen=True)
class SdkResult(SdkWheels, Succeeded):
    def to_json(self) -> dict[str, Any]:
        return as_printed(super().to_json())


def sdk(
    *,
    prefix: StrPath,
    sdk_version: str,
    output_dir: StrPath,
    targets: Targets | None = None,
    only: Texts | None = None,
    compress: bool = False,
    devel: bool = True,
    recipe_dir: Paths | None = None,
    progress: Progress | None = None,
) -> SdkResult:
    """Turn a ROCm prefix into wheels."""
    with api_call(progress) as reporter:
        result = build_sdk(
            Path(prefix),
            sdk_version,
            Path(output_dir),
            targets=arguments.read_targets(targets),
            devel=devel,
            roots=arguments.texts(only) or None,
            compress=compress,
            status=reporter.status,
            parts=parts_of(arguments.paths(recipe_dir)),
        )
        return SdkResult(**vars(result))
