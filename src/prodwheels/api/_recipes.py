"""What `recipe_dir` tells the commands that read wheels.

Without it they use the bundled recipes' tables, and need not wait for pydantic's import.
"""

from collections.abc import Sequence
from pathlib import Path

from prodwheels.api._importing import IMPORT_LOCK
from prodwheels.parts import Part
from prodwheels.scan import Rules


def evidence_of(folders: Sequence[Path]) -> Rules | None:
    """Return what proves each feature, or None for the bundled recipes' rules."""
    if not folders:
        return None
    with IMPORT_LOCK:
        from prodwheels.recipe import feature_evidence

    return feature_evidence(folders)


def parts_of(folders: Sequence[Path]) -> tuple[Part, ...] | None:
    """Return the optional parts, or None for the bundled ones."""
    if not folders:
        return None
    with IMPORT_LOCK:
        from prodwheels.recipe.known_parts import known_parts

    return known_parts(folders)
