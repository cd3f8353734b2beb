"""Whether pip installs the wheels that hold a package's kernels."""

from collections.abc import Iterable, Iterator, Sequence

from prodwheels.check.install import Install
from prodwheels.scan import WheelReport
from prodwheels.targets import Gfx, Target
from prodwheels.vendors import vendor_of_code
from prodwheels.wheelset.coverage import named_targets, serves
from prodwheels.wheelset.findings import Finding, listing
from prodwheels.wheelset.plugins import plugin_name
from prodwheels.wheelset.requirements import extras_of


def check_device_wheels(install: Install, targets: Sequence[Target]) -> Iterator[Finding]:
    """Report kernels that are in the set, but that pip would not install."""
    devices = [w for w in install.wheels if is_device_wheel(install, w)]
    if not devices:
        return
    folders = {w: {path.partition("/")[0] for path in install.paths[w]} for w in install.wheels}

    def left_out(wheel: WheelReport, extra: str | None, gpus: Sequence[Target]) -> list[str]:
        pulled = install.pulled_in(wheel, extra and [extra])
        with_libraries = (w for w in pulled if install.libraries[w] and w not in devices)
        hosts = {folder for other in with_libraries for folder in folders[other]}
        return [
            device.name
            for device in devices
            if device not in pulled and folders[device] & hosts and _serves(device, gpus)
        ]

    yield from _family_wheels(install, devices)
    fix = "Require it, directly or through an extra."
    for wheel in install.wheels:
        for extra in sorted(
            e for e in extras_of(wheel) if e.startswith(("device-gfx", "device-all"))
        ):
            gpus = [] if extra == "device-all" else [Gfx(extra.removeprefix("device-"))]
            if names := left_out(wheel, extra, gpus):
                message = f"its extra '{extra}' leaves out the kernels in {listing(names)}"
                yield _error(wheel, message, fix)
        is_package = not install.extensions.isdisjoint(install.libraries[wheel])
        if targets and is_package and (names := left_out(wheel, None, targets)):
            message = f"neither it nor its extras install the kernels in {listing(names)}"
            yield _error(wheel, message, fix)


def is_device_wheel(install: Install, wheel: WheelReport) -> bool:
    """Whether it holds kernel data, and no library but plug-ins for its GPU."""
    owner = vendor_of_code(_codes(wheel))
    return bool(owner and all(plugin_name(x.path, owner.name) for x in install.libraries[wheel]))


def _family_wheels(install: Install, devices: Sequence[WheelReport]) -> Iterator[Finding]:
    """A GPU's wheel is also installed by name, and must then bring what its family shares."""
    gpus = {d: named_targets(_codes(d)) for d in devices}
    families = [device for device in devices if not gpus[device]]
    for device in devices:
        pulled = install.pulled_in(device, [])
        for gpu in gpus[device]:
            present = {name for wheel in pulled for name in _kernels_for(wheel, gpu)}
            tops = {name.partition("/")[0] for name in install.paths[device]}
            for family in families:
                is_related = any(path.partition("/")[0] in tops for path in install.paths[family])
                if is_related and _kernels_for(family, gpu) - present:
                    message = (
                        f"it does not require {family.name}, which holds the kernels that "
                        "its GPU shares with others, so installing it by name leaves them out"
                    )
                    fix = f"Add `Requires-Dist: {family.name}=={family.version}` to it."
                    yield _error(device, message, fix)


def _kernels_for(wheel: WheelReport, gpu: Target) -> set[str]:
    """The essential folders, and the split libraries, that a wheel has a GPU's code for."""
    data = wheel.kernel_data
    folders = {d.path for d in data if d.essential and serves(d.code.counts, gpu)}
    return folders | {key for d in data for key, codes in d.kpack.items() if serves(codes, gpu)}


def _codes(device: WheelReport) -> list[str]:
    return [code for data in device.kernel_data if not data.loose for code in data.code.counts]


def _serves(device: WheelReport, gpus: Iterable[Target]) -> bool:
    return not gpus or any(serves(_codes(device), gpu) for gpu in gpus)


def _error(wheel: WheelReport, message: str, fix: str) -> Finding:
    return Finding("unresolved-requirement", "error", wheel.path.name, "", message, fix)
