"""One SDK wheel, with its metadata and licences."""

from collections.abc import Iterable
from pathlib import Path

from prodwheels import manylinux
from prodwheels.archive import WheelWriter, metadata_text, wheel_filename, wheel_text
from prodwheels.binary import Elf
from prodwheels.sdk.layout import Script, Wheel
from prodwheels.sdk.prefix import MACHINE


def platform_tag(binaries: Iterable[Elf]) -> str:
    needs = (
        version
        for binary in binaries
        for library, versions in binary.version_needs.items()
        if manylinux.is_system_library(library)
        for version in versions
    )
    return manylinux.platform_tag(needs, MACHINE)


def write_wheel(
    wheel: Wheel, version: str, platform: str, licences: dict[str, Path], folder: Path
) -> Path:
    tags = [f"py3-none-{platform}"]
    fields = [("Summary", wheel.summary), ("Requires-Python", ">=3.10")]
    fields += [("License-File", name) for name in licences]
    fields += [("Requires-Dist", f"{name}=={version}") for name in wheel.requires]
    for extra, names in wheel.extras.items():
        fields.append(("Provides-Extra", extra))
        fields += [("Requires-Dist", f'{name}=={version}; extra == "{extra}"') for name in names]
    with WheelWriter(folder / wheel_filename(wheel.name, version, tags)) as writer:
        for name, content in sorted(wheel.members.items()):
            if isinstance(content, Path):
                # Not the builder's umask: the same prefix gives the same wheel.
                writer.add_file(
                    name, content, mode=0o755 if content.stat().st_mode & 0o100 else 0o644
                )
            elif isinstance(content, Script):
                writer.add_bytes(name, content.text, mode=0o755)
            else:
                writer.add_bytes(name, content)
        info = writer.dist_info
        for name, text in sorted(wheel.shell_scripts.items()):
            data = f"{info.removesuffix('.dist-info')}.data"
            writer.add_bytes(f"{data}/scripts/{name}", text, mode=0o755)
        for name, path in licences.items():
            writer.add_file(f"{info}/licenses/{name}", path, mode=0o644)
        if wheel.scripts:
            lines = (f"{name} = {function}\n" for name, function in sorted(wheel.scripts.items()))
            writer.add_bytes(f"{info}/entry_points.txt", "[console_scripts]\n" + "".join(lines))
        writer.add_bytes(f"{info}/METADATA", metadata_text(wheel.name, version, fields))
        writer.add_bytes(f"{info}/WHEEL", wheel_text(tags, purelib=platform == "any"))
    return writer.path
