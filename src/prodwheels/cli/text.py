"""Words for values, shared by the commands that report on wheels."""


def printable(text: str) -> str:
    """Names come from the wheels, and must not steer the terminal."""
    return text if text.isprintable() else ascii(text)[1:-1]


def size_text(size: int, signed: bool = False) -> str:
    sign = "+" if signed else ""
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if abs(size) >= factor:
            return f"{size / factor:{sign}.1f} {unit}"
    return f"{size:{sign}} B"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
