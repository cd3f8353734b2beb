"""One load that is tried, and the process that it is tried in."""

from dataclasses import dataclass, field
from typing import Literal

from prodwheels.linkage import Library, Load, Loader
from prodwheels.scan import WheelReport

# "import": opened when the wheel is imported. "library": may be opened at any time after that.
# "spare": part of a supplier's wheel that nothing in the install links. "program": is started.
# "optional": it does not load, and the package can do without it. Never so in a strict check.
Role = Literal["import", "library", "spare", "program", "optional"]


@dataclass
class Process:
    """An interpreter that has imported one wheel."""

    wheel: WheelReport
    loader: Loader
    packages: list[WheelReport] = field(default_factory=list)  # All that it imported, in order.
    global_scope: dict[Library, None] = field(default_factory=dict)
    global_externals: set[str] = field(default_factory=set)
    uses_global: bool = False  # Its Python code may make more global than can be told.
    imported: frozenset[Library] = frozenset()


@dataclass(frozen=True)
class Use:
    process: Process
    role: Role
    load: Load

    @property
    def library(self) -> Library:
        """The file that is opened."""
        return self.load.scope[0]

    @property
    def matters(self) -> bool:
        """Whether its failure breaks the package, and not just a tool or an unused plug-in."""
        return self.role in ("import", "library")
