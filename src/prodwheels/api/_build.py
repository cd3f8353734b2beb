"""`api.build`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from prodwheels import pipeline
from prodwheels.api._call import Succeeded, api_call, as_printed
from prodwheels.api._plan import PlanFlags
from prodwheels.arguments import Paths, StrPath, Texts
from prodwheels.builder.options import BuildCommandOptions
from prodwheels.builder.run import prepare_build, run_build
from prodwheels.progress import Progress


class BuildFlags(PlanFlags, total=False):
    """The keywords of `build`."""

    with_: Paths | None
    sdk_devel: bool
    allow_external: Texts | None
    waive: Texts | None
    preflight_only: bool
    clean: bool
    install_rocm: bool
    index_url: str | None
    find_links: Paths | None
    pip_cache_dir: StrPath | None
    rocm_sdk_version: str | None
    rocm_extras: Texts | None
    pre: bool | None


@dataclass(frozen=True)
class BuildResult(pipeline.BuildResult, Succeeded):
    def to_json(self) -> dict[str, Any]:
        return as_printed(super().to_json())


def build(
    recipes: Paths | None = None,
    *,
    output_dir: StrPath,
    progress: Progress | None = None,
    **flags: Unpack[BuildFlags],
) -> BuildResult:
    """Build a set of wheels: SDK, compile, repair, check."""
    with api_call(progress) as reporter:
        options = BuildCommandOptions.from_flags({**flags, "recipes": recipes})
        plan = prepare_build(options, reporter)
        return BuildResult(**vars(run_build(plan, options, Path(output_dir), reporter)))
