"""Where TheRock's script keeps its checkouts."""

import sys
from pathlib import Path


def default_root() -> Path:
    """Return the folder of build_prod_wheels.py if that is what runs, else the current one."""
    script = Path(sys.argv[0])
    return script.resolve().parent if script.name == "build_prod_wheels.py" else Path.cwd()
