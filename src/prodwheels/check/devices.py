"""Whether pip installs the wheels that hold a package's kernels."""

from collections.abc import Iterable, Iterator, Sequence

from prodwheels.check.install import Install
from prodwheels.scan import WheelReport
from prodwheels.targets import Gfx, Target
from prodwheels.wheelset.coverage import serves
from prodwheels.wheelset.findings import Finding, listing
from prodwheels.wheelset.requirements import extras_of


def check_device_wheels(install: Install, targets: Sequence[Target]) -> Iterator[Finding]:
    """Kernels that are in the set do no good unless pip installs them."""
    devices = [w for w in install.wheels if w.kernel_data and not install.libraries[w]]
    if not devices:
        return
    folders = {w: {path.partition("/")[0] for path in install.paths[w]} for w in install.wheels}

    def left_out(wheel: WheelReport, extra: str | None, gpus: Sequence[Target]) -> list[str]:
        pulled = install.pulled_in(wheel, extra and [extra])
        hosts = {
            folder for other in pulled if install.libraries[other] for folder in folders[other]
        }
        return [
            device.name
            for device in devices
            if device not in pulled and folders[device] & hosts and _serves(device, gpus)
        ]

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


def _serves(device: WheelReport, gpus: Iterable[Target]) -> bool:
    codes = [code for data in device.kernel_data for code in data.code.counts]
    return not gpus or any(serves(codes, gpu) for gpu in gpus)


def _error(wheel: WheelReport, message: str, fix: str) -> Finding:
    return Finding("unresolved-requirement", "error", wheel.path.name, "", message, fix)
