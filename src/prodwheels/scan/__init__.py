"""From a wheel or a library to a report of what it holds."""

from prodwheels.scan.file import Rules, scan_library
from prodwheels.scan.model import Binary, Contents, GpuCode, KernelData, WheelReport, installed_path
from prodwheels.scan.wheel import scan_wheel, scan_wheels

__all__ = [
    "Binary",
    "Contents",
    "GpuCode",
    "KernelData",
    "Rules",
    "WheelReport",
    "installed_path",
    "scan_library",
    "scan_wheel",
    "scan_wheels",
]
