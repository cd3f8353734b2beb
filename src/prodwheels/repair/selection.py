"""Which of the given wheels may serve as providers. A folder often holds several variants."""

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from prodwheels import manylinux
from prodwheels.archive import WheelReader
from prodwheels.binary import CUDA_SECTION, HIP_SECTION
from prodwheels.repair.providers import Provider
from prodwheels.repair.unpack import Own
from prodwheels.scan import Binary


def select_providers(
    wheel: WheelReader,
    binaries: Sequence[Own],
    declared: Sequence[Requirement],
    given: Sequence[Provider],
) -> list[Provider]:
    """The providers that could be installed with the wheel, those that it declares first."""
    found = [p for p in given if p.name != wheel.name and _installs_beside(wheel, p.reader)]
    if _is_for_cuda_only(binaries, found):
        found = [provider for provider in found if not provider.is_rocm_sdk]
    specifiers = {canonicalize_name(one.name): one.specifier for one in declared}
    wanted = [
        provider
        for provider in found
        if provider.name in specifiers
        and specifiers[provider.name].contains(provider.version, prereleases=True)
    ]
    wanted_names = {provider.name for provider in wanted}
    found = wanted + [provider for provider in found if provider.name not in wanted_names]
    # Of torch+rocm6.4 and torch+cu130, torchvision+rocm6.4 was built against the first.
    twins = {p.name for p in found if p.version.local == wheel.version.local}
    return [p for p in found if p.name not in twins or p.version.local == wheel.version.local]


def _installs_beside(wheel: WheelReader, other: WheelReader) -> bool:
    def machines(reader: WheelReader) -> set[str]:
        tags = (tag for tag in reader.tags if tag.platform != "any")
        return {manylinux.parse_tag(tag.platform)[1] for tag in tags}

    def abis(reader: WheelReader) -> set[str]:
        return {tag.abi for tag in reader.tags} - {"none", "abi3"}

    pairs = ((machines(wheel), machines(other)), (abis(wheel), abis(other)))
    return all(not ours or not theirs or ours & theirs for ours, theirs in pairs)


def _is_for_cuda_only(binaries: Sequence[Own], providers: Sequence[Provider]) -> bool:
    """A ROCm SDK also ships ordinary libraries, which must not tie a CUDA wheel to it."""
    backends = {name for own in binaries for name in Binary(own.path, 0, own.elf).backends}
    nvidia = [provider for provider in providers if provider.name.startswith("nvidia-")]
    if "rocm" in backends or any(own.elf.section(HIP_SECTION) for own in binaries):
        return False
    return "cuda" in backends or any(
        own.elf.section(CUDA_SECTION)
        or any(provider.seems_to_have(name) for provider in nvidia for name in own.elf.needed)
        for own in binaries
    )
