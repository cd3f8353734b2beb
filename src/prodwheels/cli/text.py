"""Words for values, shared by the commands that report on wheels."""


def printable(text: str) -> str:
    """Escape control characters: names come from wheels, and must not steer the terminal."""
    return text if text.isprintable() else ascii(text)[1:-1]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
