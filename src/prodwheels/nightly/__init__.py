"""Build, check, compare, smoke-test, and only then publish."""

from prodwheels.nightly.admission import refuse_rehearsals, refuse_unless_checked
from prodwheels.nightly.build import build, ci_plan
from prodwheels.nightly.config import Config, read_config
from prodwheels.nightly.context import NightlyRun
from prodwheels.nightly.gate import gate
from prodwheels.nightly.history import unpublished_name
from prodwheels.nightly.record import Night
from prodwheels.nightly.run import run_night
from prodwheels.nightly.runs import dismiss, smoke

Tonight = NightlyRun  # Its released name.

__all__ = [
    "Config",
    "Night",
    "NightlyRun",
    "Tonight",
    "build",
    "ci_plan",
    "dismiss",
    "gate",
    "read_config",
    "refuse_rehearsals",
    "refuse_unless_checked",
    "run_night",
    "smoke",
    "unpublished_name",
]
