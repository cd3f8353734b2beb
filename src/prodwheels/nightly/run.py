"""A whole night on one machine."""

from prodwheels.nightly.build import build
from prodwheels.nightly.context import NightlyRun
from prodwheels.nightly.gate import locked_folder, run_gate
from prodwheels.nightly.publishing import is_published, reserved_name
from prodwheels.nightly.record import Night


def run_night(tonight: NightlyRun) -> Night:
    """Build, then gate. Run again after it has published, it builds nothing and only finishes."""
    with locked_folder(tonight):
        if is_published(tonight):
            tonight.status(f"night {tonight.name} is already in the index, and is not built again")
            return run_gate(tonight)
        with reserved_name(tonight):
            build(tonight)
            return run_gate(tonight)
