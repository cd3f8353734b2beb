"""Lines of a report, which can be measured before they are printed."""

import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from prodwheels.cli.text import printable

if TYPE_CHECKING:
    from rich.console import Console

# Reports are measured at this width whatever the terminal's, so they say the same everywhere.
COLUMNS = 80


class Line(NamedTuple):
    text: str
    label: str = ""  # The start of the text, which takes the style.
    style: str = ""
    is_rigid: bool = False  # A table's row, or a command to copy: never broken between words.

    def wrapped(self, width: int) -> list[str]:
        text = printable(self.text)
        if self.is_rigid or len(text) <= width:
            return [text]
        indent = " " * (len(text) - len(text.lstrip()) + 2)
        return textwrap.wrap(
            text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )

    @property
    def rows(self) -> int:
        return sum(-(-len(piece) // COLUMNS) or 1 for piece in self.wrapped(COLUMNS))

    def clipped(self, rows: int) -> "Line":
        """Itself, or as many of its words as fit in `rows`, and an ellipsis."""
        line, text = self, self.text[: rows * COLUMNS]
        while line.rows > rows:
            shorter = text.rpartition(" ")[0]
            text = shorter if len(text) - len(shorter) < COLUMNS // 2 else text[:-4]
            line = self._replace(text=f"{text.rstrip(',;:')} ...")
        return line


@dataclass
class Page:
    lines: list[Line] = field(default_factory=list)
    is_shortened: bool = False  # Whether --verbose would show more.

    @property
    def rows(self) -> int:
        return sum(line.rows for line in self.lines)

    def extend(self, other: "Page") -> None:
        self.lines += other.lines
        self.is_shortened |= other.is_shortened

    def print(self, console: "Console") -> None:
        """Break lines between words on a terminal, and never in a pipe, where grep reads them."""
        from rich.text import Text

        for line in self.lines:
            pieces = line.wrapped(console.width) if console.is_terminal else [printable(line.text)]
            text = Text("\n".join(pieces))
            text.stylize(line.style, 0, len(line.label))
            console.print(text)
