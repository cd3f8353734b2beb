"""This machine's GPUs."""

from dataclasses import dataclass, field

from prodwheels.targets import Backend, Target
from prodwheels.vendors import all_vendors, vendor


@dataclass(frozen=True)
class Gpu:
    target: str
    env: dict[str, str] = field(default_factory=dict)  # Makes it the first device.


def detect_gpus() -> tuple[Target, ...]:
    """The targets whose code the runtimes would load here."""
    return tuple(target for one in all_vendors() for target in one.targets_to_advise_on())


def find_gpus(backend: Backend) -> dict[str, Gpu]:
    """One GPU of each kind, by the driver's word: wheels that cannot see it must fail, not skip."""
    owner = vendor(backend)
    devices = owner.devices()
    # Among GPUs of one kind, a scheduler's choice of device is left alone.
    mixed = len(set(devices)) > 1
    return {
        target: Gpu(target, owner.device_env(devices.index(target)) if mixed else {})
        for target in devices
    }
