"""`api.install_rocm`."""

from dataclasses import dataclass
from typing import Any

from prodwheels.api._call import Succeeded, api_call, as_printed
from prodwheels.arguments import Paths, StrPath, Texts
from prodwheels.builder.install_rocm import install_rocm as install_sdk_wheels
from prodwheels.builder.options import InstallOptions
from prodwheels.progress import Progress


@dataclass(frozen=True)
class InstallRocmResult(Succeeded):
    version: str

    def to_json(self) -> dict[str, Any]:
        return as_printed({"version": self.version})


def install_rocm(
    *,
    index_url: str | None = None,
    find_links: Paths | None = None,
    pip_cache_dir: StrPath | None = None,
    rocm_sdk_version: str | None = None,
    rocm_extras: Texts | None = None,
    pre: bool = True,
    python: StrPath | None = None,
    work_dir: StrPath | None = None,
    progress: Progress | None = None,
) -> InstallRocmResult:
    """Install AMD's ROCm SDK wheels into the environment of `python`."""
    with api_call(progress) as reporter:
        options = InstallOptions.from_flags(
            {
                "index_url": index_url,
                "find_links": find_links,
                "pip_cache_dir": pip_cache_dir,
                "rocm_sdk_version": rocm_sdk_version,
                "rocm_extras": rocm_extras,
                "pre": pre,
                "python": python,
                "work_dir": work_dir,
            }
        )
        return InstallRocmResult(install_sdk_wheels(options, reporter.status, afresh=True))
