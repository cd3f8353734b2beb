"""One GPU kernel that shows whether a toolchain and a set of wheels work."""

from array import array

from prodwheels_canary._native import BACKEND, device_count, saxpy

__all__ = ["BACKEND", "check_kernel", "device_count", "runtime_libraries", "saxpy"]

_COUNT = 1000  # Not a multiple of the block size, so that the kernel's bound is tested too.


def runtime_libraries() -> list[str]:
    """The files that this process has mapped as its HIP or CUDA runtime."""
    with open("/proc/self/maps", encoding="utf-8", errors="replace") as maps:
        paths = {line.split(maxsplit=5)[-1].rstrip("\n") for line in maps}
    return sorted(path for path in paths if "/libamdhip64" in path or "/libcudart" in path)


def check_kernel() -> None:
    """Run the kernel, and raise RuntimeError unless every value is right."""
    x = array("f", range(_COUNT))
    y = array("f", range(_COUNT, 0, -1))
    expected = [3 * left + right for left, right in zip(x, y, strict=True)]
    saxpy(3, x, y)
    for index, (got, wanted) in enumerate(zip(y, expected, strict=True)):
        if got != wanted:
            raise RuntimeError(f"the kernel gave {got} at index {index}, not {wanted}")
