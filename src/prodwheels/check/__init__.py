"""Proving a set of wheels, with no GPU and without running anything in it."""

from prodwheels.check.demands import Demands
from prodwheels.check.model import CODES, CheckReport, Coverage
from prodwheels.check.run import check_wheels, validate_waivers
from prodwheels.check.targets import coverage_of
from prodwheels.wheelset.coverage import Cover
from prodwheels.wheelset.findings import Finding

__all__ = [
    "CODES",
    "CheckReport",
    "Cover",
    "Coverage",
    "Demands",
    "Finding",
    "check_wheels",
    "coverage_of",
    "validate_waivers",
]
