"""Telling the binaries of Windows and macOS, which are not read, from data."""

WINDOWS = "it is a Windows binary"
MACOS = "it is a macOS binary"
OTHER_SYSTEMS = (WINDOWS, MACOS)

_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xfe\xed\xfa\xcf", b"\xfe\xed\xfa\xce")
_UNIVERSAL = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_FIRST_JAVA_VERSION = 45  # A class file has the same magic, and its version where the count is.


def other_system(head: bytes) -> str:
    """One of `OTHER_SYSTEMS` for a file that starts with these bytes, or ""."""
    if head.startswith(b"MZ"):
        signature = int.from_bytes(head[0x3C:0x40], "little")
        return WINDOWS if head[signature : signature + 4] == b"PE\0\0" else ""
    if head.startswith(_UNIVERSAL):
        return MACOS if 0 < int.from_bytes(head[4:8]) < _FIRST_JAVA_VERSION else ""
    return MACOS if head.startswith(_MACH_O) else ""
