"""The libraries that belong to a GPU's kernel driver, and that no wheel may ship."""

import re

from prodwheels.binary import Symbols

# With the hash that auditwheel adds, and with the driver's version as the file's.
_NAME = re.compile(
    r"(lib(?:cuda|cudadebugger|nvcuvid|nvoptix|nvidia-(?:ml|encode|nvvm|opticalflow|ptxjitcompiler)))"
    r"(?:-[0-9a-f]{8})*\.so[.\d]*"
)
_EXPORTS = {
    "libcuda": ("cuInit", "cuDriverGetVersion", "cuLaunchKernel", "cuGetExportTable"),
    "libnvidia-ml": ("nvmlInit_v2", "nvmlSystemGetDriverVersion", "nvmlInternalGetExportTable"),
}


def driver_library_named(name: str) -> str:
    """The driver's library that a file name or SONAME stands for, as in "libcuda"; or ""."""
    match = _NAME.fullmatch(name)
    return match[1] if match else ""


def driver_library_exporting(symbols: Symbols) -> str:
    """The driver's library whose interface these symbols are, whatever the file's name; or ""."""
    for library, names in _EXPORTS.items():
        # The last is the rarest, and spares most libraries a walk through their symbols.
        if symbols.defines(names[-1]) and symbols.defines(*names) == set(names):
            return library
    return ""
