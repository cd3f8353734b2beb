"""The local version label that tells variants apart."""

import re

from prodwheels.errors import InputError
from prodwheels.plan.model import Request
from prodwheels.source import Checkout
from prodwheels.targets import Backend
from prodwheels.vendors import vendor

QUICK_LABEL = "quick.norelease"
_COMMIT_DIGITS = 8


def local_label(request: Request, backend: Backend, checkout: Checkout) -> str:
    """`rocm6.4.3`, `cu130` or `cpu`, spelled as TheRock and PyTorch spell them."""
    parts = [_vendor_label(request, backend)]
    if request.commit_in_version and checkout.commit:
        parts.insert(0, f"git{checkout.commit[:_COMMIT_DIGITS]}")
    if request.profile == "quick":
        parts.append(QUICK_LABEL)
    return re.sub(r"[-_+]", ".", ".".join(parts)).lower()


def _vendor_label(request: Request, backend: Backend) -> str:
    if request.version_suffix:
        if not re.fullmatch(r"\+?[A-Za-z0-9]+([-_.][A-Za-z0-9]+)*", request.version_suffix):
            raise InputError(
                f"'{request.version_suffix}' is not a local version", "Write it as +rocm7.1.0."
            )
        return request.version_suffix.removeprefix("+")
    toolchain = request.toolchains.get(backend)
    return vendor(backend).label(toolchain.version if toolchain else "")
