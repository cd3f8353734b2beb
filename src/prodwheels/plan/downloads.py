"""What a project's own build would fetch from the network, and whether it is supplied."""

from collections.abc import Collection, Iterable, Mapping

from prodwheels.errors import InputError
from prodwheels.plan.features import is_false
from prodwheels.plan.model import PlannedDownload, Step
from prodwheels.recipe import Download


def plan_downloads(
    downloads: Iterable[Download], env: Mapping[str, str], source_paths: Collection[str]
) -> tuple[PlannedDownload, ...]:
    """List what a step's build downloads. Of two downloads with one name, the first counts."""

    def is_set(name: str) -> bool:
        return bool(env.get(name, "").strip()) and not is_false(env[name])

    planned: dict[str, PlannedDownload] = {}
    for download in downloads:
        if not download.only_with or is_set(download.only_with):
            suppliers = [name for name in download.variables if is_set(name)]
            suppliers += [download.folder] if download.folder in source_paths else []
            planned.setdefault(download.name, PlannedDownload(download, next(iter(suppliers), "")))
    return tuple(planned.values())


def refuse_downloads(steps: Iterable[Step]) -> None:
    """Raise InputError if any step would need the network."""
    lines = [
        f"* {step.recipe.name}: {planned.download.name}. To supply it, {planned.how_to_supply}."
        for step in steps
        for planned in step.downloads
        if not planned.supplied_by
    ]
    if lines:
        listing = "\n".join(dict.fromkeys(lines))
        raise InputError(
            f"--offline was given, and the build would download:\n{listing}",
            "Supply each of them, or turn off the feature that needs it.",
        )
