"""`api.inspect`."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from prodwheels import arguments, scan
from prodwheels.api._call import api_call, as_printed
from prodwheels.api._importing import IMPORT_LOCK
from prodwheels.api._recipes import evidence_of, parts_of
from prodwheels.arguments import Paths, Targets
from prodwheels.progress import Progress

if TYPE_CHECKING:
    from prodwheels.check import Coverage


@dataclass(frozen=True)
class InspectResult:
    contents: scan.Contents  # A `WheelReport`, for a wheel.
    coverage: "tuple[Coverage, ...] | None"  # None without targets.

    @property
    def ok(self) -> bool:
        return not self.contents.is_damaged

    def to_json(self) -> dict[str, Any]:
        data = self.contents.to_json()
        if self.coverage is not None:
            data["coverage"] = [asdict(row) for row in self.coverage]
        return as_printed(data)


def inspect(
    paths: Paths,
    *,
    targets: Targets | None = None,
    recipe_dir: Paths | None = None,
    progress: Progress | None = None,
) -> InspectResult:
    """Show what one wheel or library holds."""
    with api_call(progress):
        (path,) = arguments.exactly(1, paths, "one wheel or library")
        gpus, folders = arguments.read_targets(targets), arguments.paths(recipe_dir)
        read = scan.scan_wheel if path.suffix.lower() == ".whl" else scan.scan_library
        evidence = evidence_of(folders) or scan.bundled_evidence()
        contents = read(path, evidence=evidence, parts=parts_of(folders))
        if not gpus:
            return InspectResult(contents, None)
        with IMPORT_LOCK:
            from prodwheels.check import coverage_of  # Its import takes as long as most scans.

        return InspectResult(contents, tuple(coverage_of(contents, gpus)))
