"""The requirements that bring the very libraries that the wheel was repaired against."""

from collections.abc import Iterable, Sequence

from packaging.utils import canonicalize_name

from prodwheels.binary import HIP_SECTION
from prodwheels.errors import InputError
from prodwheels.repair.providers import Provider
from prodwheels.repair.unpack import WheelBinary
from prodwheels.scan import scan_library
from prodwheels.targets import Gfx

_DEVICE_WHEEL = "rocm-sdk-device-"


def pins_for(
    used: Iterable[Provider], given: Sequence[Provider], own: Sequence[WheelBinary]
) -> list[str]:
    used = list(used)
    pins = {f"{one.name}=={one.version}" for one in used if not one.is_rocm_sdk}
    if sdk := [provider for provider in used if provider.is_rocm_sdk]:
        pins.update(_rocm_pins(sdk, given, own))
    return sorted(pins)


def _rocm_pins(
    sdk: list[Provider], given: Sequence[Provider], own: Sequence[WheelBinary]
) -> list[str]:
    """The pins on ROCm's SDK wheels.

    Through `rocm`, which knows the names of its parts in each of AMD's layouts.
    """
    version = sdk[0].version
    if other := next((provider for provider in sdk if provider.version != version), None):
        raise InputError(
            f"{sdk[0].reader.path.name} and {other.reader.path.name} are of different ROCm SDKs",
            "Give --with the wheels of one SDK.",
        )
    selectors = [provider for provider in given if provider.name == "rocm"]
    selector = max(
        selectors,
        key=lambda one: (one.version == version, one.version.public == version.public),
        default=None,
    )
    if selector and selector.version.public != version.public:
        raise InputError(
            f"{selector.reader.path.name} would not install {sdk[0].reader.path.name}",
            "Give --with the wheels of one SDK.",
        )
    device_wheels = {
        provider.name.removeprefix("rocm-sdk-"): provider.name
        for provider in given
        if provider.name.startswith(_DEVICE_WHEEL) and provider.version == version
    }
    offered = {"libraries", "profiler", *device_wheels}
    if selector:
        extras = selector.reader.metadata.get_all("Provides-Extra", [])
        offered = {canonicalize_name(str(extra).strip()) for extra in extras}
    devices = _devices_in_use({*offered, *device_wheels}, own)
    if devices is None:
        # With no GPU code of its own, the wheel serves whichever GPUs the libraries do.
        has_libraries = any(provider.name.startswith("rocm-sdk-libraries") for provider in sdk)
        devices = sorted(device_wheels or _devices(offered)) if has_libraries else []
    wanted = ["libraries", *devices]
    wanted += ["profiler"] if any(provider.name == "rocm-profiler" for provider in sdk) else []
    chosen = ",".join(extra for extra in wanted if extra in offered)
    return [
        f"rocm{f'[{chosen}]' if chosen else ''}=={(selector or sdk[0]).version}",
        # An SDK for a single target has the wheel but no extra for it.
        *(f"{device_wheels[extra]}=={version}" for extra in devices if extra not in offered),
    ]


def _devices(extras: set[str]) -> list[str]:
    return sorted(extra for extra in extras if extra.startswith("device-gfx"))


def _devices_in_use(extras: set[str], own: Sequence[WheelBinary]) -> list[str] | None:
    """The device wheels that the wheel's GPUs need, or None if it has no GPU code."""
    devices = _devices(extras)
    if not devices:
        return []
    with_code = (binary for binary in own if binary.elf.section(HIP_SECTION))
    scanned = (found for binary in with_code for found in scan_library(binary.file).binaries)
    codes = {code for found in scanned for code in found.code_objects}
    if not codes:
        return None
    return [
        extra
        for extra in devices
        if any(Gfx(extra.removeprefix("device-")).runs(code) for code in codes)
    ]
