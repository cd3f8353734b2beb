"""Explaining an installed environment."""

from prodwheels.doctor.examine import examine
from prodwheels.doctor.model import Diagnosis

__all__ = ["Diagnosis", "examine"]
