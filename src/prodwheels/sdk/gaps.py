"""What an SDK lacks for the targets that it is made for."""

from collections.abc import Iterator, Mapping, Sequence

from prodwheels.binary import is_essential_data, short_name
from prodwheels.parts import Part, part_of
from prodwheels.targets import Backend, Gfx
from prodwheels.wheelset.coverage import serves
from prodwheels.wheelset.plugins import plugin_name


def gap_warnings(
    libraries: Mapping[str, set[str]],
    data: Mapping[str, str],
    targets: tuple[Gfx, ...],
    parts: Sequence[Part] | None = None,
) -> Iterator[str]:
    """Warn of each target that a library or its kernel data lacks.

    `libraries` maps file names to their code's targets, and `data` paths to their target.
    """
    kernel_files = {path: code for path, code in data.items() if code and is_essential_data(path)}
    absent: dict[Part, list[Gfx]] = {}
    libraries = _with_plugins_merged(libraries, targets[0].backend) if targets else {}
    for target in targets:
        essential = []
        for name, codes in sorted(libraries.items()):
            stem = short_name(name)
            files = {code for path, code in kernel_files.items() if stem in path.split("/")}
            if all(serves(found, target) for found in (codes, files) if found):
                continue
            if part := part_of(name, parts):
                absent.setdefault(part, []).append(target)
            else:
                essential.append(name)
        if essential:
            yield (
                f"the prefix has no {target} code in {', '.join(essential)}: "
                f"a package that uses one cannot run on {target}"
            )
    yield from (part.absence(gpus) for part, gpus in absent.items())


def _with_plugins_merged(
    libraries: Mapping[str, set[str]], backend: Backend
) -> dict[str, set[str]]:
    """The libraries, with each family that has one plug-in for each GPU counted as one."""
    merged: dict[str, set[str]] = {}
    for name, codes in libraries.items():
        plugin = plugin_name(name, backend)
        merged.setdefault(plugin[0] if plugin else name, set()).update(codes)
    return merged
