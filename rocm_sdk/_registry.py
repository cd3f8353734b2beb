"""What the SDK holds. This one is empty: `prodwheels sdk` writes the real one from the binaries.

Only literals, because reading them costs less than importing a parser.
"""

FORMAT = 1
VERSION = "0"
# The wheels' own version, whose local part tells them from AMD's.
WHEEL_VERSION = "0"
TARGETS: "tuple[str, ...]" = ()
# Logical name -> distribution, platform package.
PACKAGES: "dict[str, tuple[str, str]]" = {}
# Processor -> the distribution with its kernel data.
DEVICE_WHEELS: "dict[str, str]" = {}
# Short name -> logical package, path in it, SONAME, short names of its DT_NEEDED libraries.
LIBRARIES: "dict[str, tuple[str, str, str, tuple[str, ...]]]" = {}
# The same for the compiler's own, which need not share a process with those.
COMPILER_LIBRARIES: "dict[str, tuple[str, str, str, tuple[str, ...]]]" = {}
