"""What a wheel may take from the user's system, and the platform tag that says so.

The policies are auditwheel's own data file. It is read, not imported: auditwheel has no API.
The file is private to it, so pyproject.toml bounds its version.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path

from prodwheels.errors import InputError, ProdwheelsError

Glibc = tuple[int, int]

# They belong to the kernel driver's release, so no wheel may ship them.
DRIVER_LIBRARIES = frozenset(("libcuda.so.1", "libnvidia-ml.so.1"))
# What glibc's loader says of a library that is too old: its path, the version, and who needs it.
NO_VERSION = re.compile(r"(/[^:\n]+): version `([^']+)' not found \(required by ([^)\n]+)\)")

_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.[12]")
_MUSL = re.compile(r"(libc\.musl|ld-musl)-\w+\.so\.1|libc\.so")
_GLIBC_VERSION = re.compile(r"GLIBC_(\d{1,3})\.(\d{1,3})(\.\d+)?")
_TAG = re.compile(r"manylinux_(\d{1,3})_(\d{1,3})_(\w+)")
_MUSL_TAG = re.compile(r"musllinux_\d{1,3}_\d{1,3}_\w+")
_LEGACY_TAGS = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}

# Versions too new for auditwheel 6.8, by the first glibc whose distributions ship them. A policy
# that lists one takes precedence. Anything newer still gets no manylinux tag.
_AFTER_THE_POLICIES: dict[str, Glibc] = {
    "GLIBCXX_3.4.34": (2, 42),  # GCC 15
    "GLIBCXX_3.4.35": (2, 43),  # GCC 16
    "CXXABI_1.3.16": (2, 43),
    "CXXABI_1.3.17": (2, 43),
    "GLIBC_ABI_DT_X86_64_PLT": (2, 43),
    "GLIBC_ABI_GNU2_TLS": (2, 43),
    "GLIBC_ABI_GNU_TLS": (2, 43),
}


@dataclass(frozen=True)
class Platform:
    """A tag that a wheel is asked to have."""

    tag: str  # As PEP 600 spells it: manylinux_2_17_x86_64, not manylinux2014_x86_64.
    architecture: str
    glibc: Glibc | None  # None for musllinux.


@dataclass(frozen=True)
class _Policy:
    glibc: Glibc
    libraries: frozenset[str]
    versions: dict[str, frozenset[str]]  # By architecture.
    forbidden: dict[str, list[str]]  # Symbols that only some distributions export, by library.


def is_system_library(name: str) -> bool:
    """Whether every manylinux system has this SONAME. Driver libraries are not among them."""
    return name in system_libraries() or bool(_LOADER.fullmatch(name))


def belongs_to_system(name: str) -> bool:
    """Whether this SONAME is left to the user's machine: manylinux's, or the driver's."""
    return is_system_library(name) or name in DRIVER_LIBRARIES


def belongs_to_musl_system(name: str) -> bool:
    """The same for musllinux, which promises only musl's libc and zlib."""
    return is_musl(name) or name in ("libz.so.1", *DRIVER_LIBRARIES)


def is_musl(name: str) -> bool:
    """Whether this SONAME is musl's own."""
    return bool(_MUSL.fullmatch(name))


@cache
def system_libraries() -> frozenset[str]:
    return frozenset(name for policy in _policies() for name in policy.libraries)


def is_system_version(version: str) -> bool:
    """Whether a symbol version is of a family that the policies govern, as GLIBCXX_3.4 is."""
    return version.partition("_")[0] in _families()


@cache
def minimum_glibc(need: str, architecture: str = "x86_64") -> Glibc | None:
    """The oldest manylinux that has a system library or symbol version; None if none does."""
    floors = [
        policy.glibc
        for policy in _policies()
        if architecture in policy.versions
        and (need in policy.versions[architecture] or need in policy.libraries)
    ]
    # A policy may be older than the version: manylinux_2_17 on aarch64 has GLIBC_2.18.
    if match := _GLIBC_VERSION.fullmatch(need):
        floors.append((int(match[1]), int(match[2])))
    return min(floors, default=_AFTER_THE_POLICIES.get(need))


@cache
def symbol_floors(library: str) -> dict[str, Glibc | None]:
    """The symbols of a system library that its versions do not vouch for, as `minimum_glibc`."""
    floors: dict[str, Glibc | None] = {}
    for policy, later in zip_longest(_policies(), _policies()[1:]):
        floors |= dict.fromkeys(policy.forbidden.get(library, ()), later.glibc if later else None)
    return floors


def platform_tag(needs: Iterable[str], architecture: str = "x86_64") -> str:
    """The widest tag that is true for these needed symbol versions and SONAMEs.

    Needs that are not the system's are ignored. Where no manylinux promises one of the rest,
    the tag is `linux_<architecture>`, which promises nothing.
    """
    floors = [
        minimum_glibc(need, architecture)
        for need in ("libc.so.6", *needs)
        if is_system_version(need) or need in system_libraries()
    ]
    if None in floors:
        return f"linux_{architecture}"
    return widest_tag(max(floor for floor in floors if floor), architecture)


def widest_tag(floor: Glibc, architecture: str) -> str:
    """The tag of the oldest policy that has at least this glibc."""
    known = [policy.glibc for policy in _policies() if architecture in policy.versions]
    if not known:
        return f"linux_{architecture}"
    major, minor = next((glibc for glibc in known if glibc >= floor), floor)
    return f"manylinux_{major}_{minor}_{architecture}"


def spellings(tag: str) -> list[str]:
    """A tag, and its name from before PEP 600 if it has one. pip before 20.3 knows only those."""
    glibc, architecture = parse_tag(tag)
    return [tag, *(f"{old}_{architecture}" for old, its in _LEGACY_TAGS.items() if its == glibc)]


def parse_plat(text: str, origin: str = "--plat") -> Platform:
    """Read the platform tag that a user asks for. `origin` says where it was written."""
    glibc, architecture = parse_tag(text)
    known = [policy.glibc for policy in _policies() if architecture in policy.versions]
    if known and _MUSL_TAG.fullmatch(text):
        return Platform(text, architecture, None)
    if not (known and glibc and glibc[0] == 2):
        raise InputError(
            f"{origin} is '{text}', which is no manylinux or musllinux tag",
            "Give a whole tag, such as manylinux_2_28_x86_64.",
        )
    if glibc < known[0]:
        oldest = widest_tag(glibc, architecture)
        raise InputError(f"{origin} is '{text}', but the oldest is {oldest}", "Give a newer tag.")
    return Platform(f"manylinux_{glibc[0]}_{glibc[1]}_{architecture}", architecture, glibc)


def parse_tag(tag: str) -> tuple[Glibc | None, str]:
    """A platform tag's promised glibc, if any, and its architecture, empty if not Linux."""
    if match := _TAG.fullmatch(tag):
        return (int(match[1]), int(match[2])), match[3]
    family, _, architecture = tag.partition("_")
    if family in _LEGACY_TAGS or family == "linux":
        return _LEGACY_TAGS.get(family), architecture
    return None, architecture.split("_", 2)[-1] if family == "musllinux" else ""


@cache
def _families() -> frozenset[str]:
    lists = _policies()[-1].versions.values()
    return frozenset(version.partition("_")[0] for versions in lists for version in versions)


@cache
def _policies() -> tuple[_Policy, ...]:
    spec = find_spec("auditwheel")
    path = Path(spec.origin if spec and spec.origin else "auditwheel/__init__.py").parent
    try:
        return _parse_policies((path / "policy" / "manylinux-policy.json").read_bytes())
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ProdwheelsError(
            f"cannot read auditwheel's manylinux policies: {type(error).__name__}: {error}",
            "Install prodwheels again, with the version of auditwheel that it requires.",
        ) from error


def _parse_policies(data: bytes) -> tuple[_Policy, ...]:
    policies = []
    for entry in json.loads(data):
        if glibc := parse_tag(f"{entry['name']}_any")[0]:
            versions = {
                architecture: frozenset(f"{f}_{v}" for f in families for v in families[f])
                for architecture, families in entry["symbol_versions"].items()
            }
            libraries = frozenset(entry["lib_whitelist"])
            policies.append(_Policy(glibc, libraries, versions, entry["blacklist"]))
    if not policies:
        raise ValueError("none is named manylinux_X_Y")
    return tuple(sorted(policies, key=lambda policy: policy.glibc))
