"""Sizes in bytes, as people read and write them."""

import re

from prodwheels.errors import InputError

UNITS = (("GB", 10**9), ("MB", 10**6), ("kB", 10**3), ("B", 1))

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) *(?:([kmg])(i?))?b?", re.IGNORECASE)


def format_size(size: int, signed: bool = False) -> str:
    """Write a size as in 1.5 MB. With `signed`, growth gets a plus sign."""
    sign = "+" if signed else ""
    for unit, factor in UNITS[:-1]:
        if abs(size) >= factor:
            return f"{size / factor:{sign}.1f} {unit}"
    return f"{size:{sign}} B"


def parse_size(text: str) -> int:
    """Read a size such as 900MB or 1.5GiB."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise InputError(f"'{text}' is not a size", "Write it as in 900MB, 1.5GiB or torch=2GB.")
    power = "kmg".index(match[2].lower()) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
