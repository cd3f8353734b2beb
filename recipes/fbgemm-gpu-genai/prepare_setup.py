"""Make the setup.py of FBGEMM or MSLK take its version and its job count from the build.

usage: prepare_setup.py PROJECT_DIR VERSION [ARGUMENT...]
"""

import re
import sys
from pathlib import Path

JOBS = "CMAKE_BUILD_PARALLEL_LEVEL"


def state_version(project: Path, version: str) -> None:
    """setuptools-git-versioning reads this file before it asks git, which may have no tag."""
    (project / "PKG-INFO").write_text(f"Version: {version}\n", "utf-8")


def without_job_count(setup: str) -> str:
    """Left alone, setup.py asks for half the cores, whatever the memory and --jobs allow."""
    return re.sub(rf"""os\.environ\[["']{JOBS}["']\] *=(?!=)""", "_ =", setup)


def with_arguments(setup: str, arguments: list[str]) -> str:
    """setuptools also runs setup.py without the build's options, to ask for its requirements.

    That run must not record another target in the package, whose libraries import would load.
    """
    return setup.replace("main(sys.argv[1:])", f"main(sys.argv[1:] + {arguments})")


if __name__ == "__main__":
    project, version, *arguments = sys.argv[1:]
    state_version(Path(project), version)
    file = Path(project, "setup.py")
    file.write_text(with_arguments(without_job_count(file.read_text("utf-8")), arguments), "utf-8")
