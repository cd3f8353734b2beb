"""`api.doctor`."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prodwheels import arguments
from prodwheels.api._call import api_call, as_printed
from prodwheels.api._recipes import parts_of
from prodwheels.arguments import Paths, StrPath, Targets, Texts
from prodwheels.doctor import Diagnosis, examine
from prodwheels.errors import InputError
from prodwheels.process.redact import map_strings
from prodwheels.progress import Progress


@dataclass(frozen=True)
class DoctorResult(Diagnosis):
    def to_json(self) -> dict[str, Any]:
        return dict(map_strings(as_printed(super().to_json()), _without_homes))


def doctor(
    modules: Texts | None = None,
    *,
    python: StrPath | None = None,
    targets: Targets | None = None,
    timeout: float = 120,
    recipe_dir: Paths | None = None,
    progress: Progress | None = None,
) -> DoctorResult:
    """Explain an installed environment: one module, or each package that uses a GPU runtime."""
    with api_call(progress):
        names = arguments.texts(modules)
        if len(names) > 1:
            raise InputError("doctor examines one module", "Name one, or none for them all.")
        arguments.require_positive("--timeout", timeout)
        diagnosis = examine(
            Path(sys.executable if python is None else python),
            names[0] if names else None,
            targets=arguments.read_targets(filter(None, arguments.texts(targets))),
            timeout=timeout,
            parts=parts_of(arguments.paths(recipe_dir)),
        )
        return DoctorResult(**vars(diagnosis))


def _without_homes(text: str) -> str:
    """Write home folders as ~. The JSON goes into bug tickets, and such a path names a person."""
    own = {str(Path.home()), os.path.realpath(Path.home())} - {"/"}
    homes = "|".join((*map(re.escape, own), r"/home/[^/\s:'\"]+"))
    return re.sub(rf"(?<![\w./-])(?:{homes})(?![\w.-])", "~", text)
