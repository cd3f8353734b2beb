"""Proving a set of wheels, with no GPU and without running anything in it."""

from prodwheels.check.coverage import coverage_of
from prodwheels.check.demands import Demands
from prodwheels.check.model import CODES, CheckReport, Cover, Coverage, Finding
from prodwheels.check.run import check_wheels, validate_waivers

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
