"""Which of the given wheels may serve as providers. A folder often holds several variants."""

from collections.abc import Sequence

from prodwheels.repair.providers import Provider
from prodwheels.repair.unpack import WheelBinary
from prodwheels.vendors import vendor_of_runtime_wheel
from prodwheels.wheelset.contents import Binary
from prodwheels.wheelset.grouping import companions, preferred_by
from prodwheels.wheelset.wheel import WheelMetadata


def select_providers(
    wheel: WheelMetadata, binaries: Sequence[WheelBinary], given: Sequence[Provider]
) -> list[Provider]:
    """The providers that could be installed with the wheel, those that it declares first."""
    by_metadata = {provider.metadata: provider for provider in given if provider.name != wheel.name}
    # By its binaries before its label, which `repair` may be about to set.
    backends = _vendors_used(binaries, given) or wheel.variant.backends
    variant = wheel.variant._replace(backends=backends)
    fitting = companions(variant, by_metadata)
    # Another vendor's build of a package is the last resort, as torch+cpu is for a CUDA extension.
    names = {other.name for other in fitting}
    fitting += (
        other
        for other in by_metadata
        if other.name not in names
        and variant.installs_beside(other.variant)
        and not vendor_of_runtime_wheel(other.name)
    )
    return [by_metadata[other] for other in preferred_by(wheel, fitting)]


def _vendors_used(binaries: Sequence[WheelBinary], given: Sequence[Provider]) -> frozenset[str]:
    """The vendors whose code or runtime the binaries have, or whose published wheels they need."""
    used = {backend for own in binaries for backend in Binary(own.path, 0, own.elf).backends}
    for provider in given:
        owner = vendor_of_runtime_wheel(provider.name)
        needs = (name for own in binaries for name in own.elf.needed)
        if owner and not owner.runtime_is_repacked and any(map(provider.seems_to_have, needs)):
            used.add(owner.name)
    return frozenset(used)
