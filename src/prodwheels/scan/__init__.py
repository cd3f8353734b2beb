"""From a wheel or a library to a report of what it holds."""

from typing import TYPE_CHECKING

from prodwheels.scan.evidence import Rules, bundled_evidence
from prodwheels.scan.file import scan_library
from prodwheels.wheelset.contents import (
    Binary,
    Contents,
    GpuCode,
    KernelData,
    WheelReport,
    installed_path,
)

if TYPE_CHECKING:
    from prodwheels.scan.wheel import scan_wheel, scan_wheels
else:

    def __getattr__(name: str) -> object:
        """Import the wheel scanner at first use.

        Importing the archive engine takes longer than scanning most libraries.
        """
        if name not in ("scan_wheel", "scan_wheels"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from prodwheels.scan import wheel

        return getattr(wheel, name)


__all__ = [
    "Binary",
    "Contents",
    "GpuCode",
    "KernelData",
    "Rules",
    "WheelReport",
    "bundled_evidence",
    "installed_path",
    "scan_library",
    "scan_wheel",
    "scan_wheels",
]
