"""Installing a set into fresh environments, and testing it there."""

from prodwheels.smoke.installed import smoke_installed
from prodwheels.smoke.results import HOST, Check, Install, Results, Status, merge
from prodwheels.smoke.run import INSTALLERS, SmokeOptions, smoke_index, smoke_wheels
from prodwheels.smoke.skips import Skip, read_skips
from prodwheels.smoke.verdict import TargetResult, Verdict, judge

__all__ = [
    "HOST",
    "INSTALLERS",
    "Check",
    "Install",
    "Results",
    "Skip",
    "SmokeOptions",
    "Status",
    "TargetResult",
    "Verdict",
    "judge",
    "merge",
    "read_skips",
    "smoke_index",
    "smoke_installed",
    "smoke_wheels",
]
