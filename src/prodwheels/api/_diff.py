"""`api.diff`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prodwheels import arguments
from prodwheels.api._call import Succeeded, api_call, as_printed
from prodwheels.api._recipes import evidence_of
from prodwheels.arguments import Paths, StrPath
from prodwheels.diff import Difference, compare, load_summary
from prodwheels.progress import Progress


@dataclass(frozen=True)
class DiffResult(Difference, Succeeded):
    def to_json(self) -> dict[str, Any]:
        return as_printed(super().to_json())


def diff(
    paths: Paths,
    *,
    save: StrPath | None = None,
    recipe_dir: Paths | None = None,
    progress: Progress | None = None,
) -> DiffResult:
    """Compare two sets, `[old, new]`: each a wheel, a folder of wheels or a saved summary."""
    with api_call(progress):
        old_path, new_path = arguments.exactly(2, paths, "the old set and the new")
        evidence = evidence_of(arguments.paths(recipe_dir))
        old = load_summary(old_path, evidence=evidence)
        new = old if new_path == old_path else load_summary(new_path, evidence=evidence)
        if save is not None:
            new.save(Path(save))
        return DiffResult(**vars(compare(old, new)))
