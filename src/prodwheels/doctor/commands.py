"""The shell commands that fixes are made of. Each must work as it is printed."""

import json
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from prodwheels.environment.survey import Installed, Survey


def pip_install(survey: Survey, near: Iterable[Installed], *arguments: str) -> str:
    """A pip command for the environment, which also looks where `near` were installed from."""
    if "pip" in survey.distributions:
        pip = [survey.executable, "-m", "pip"]
    else:  # As in the environments that uv makes.
        pip = [sys.executable, "-m", "pip", "--python", survey.executable]
    folders = dict.fromkeys(folder for installed in near for folder in _wheel_folder(installed))
    links = (word for folder in folders for word in ("--find-links", folder))
    return shlex.join((*pip, "install", *links, *arguments))


def reinstall(survey: Survey, distributions: Iterable[Installed]) -> str:
    """The fix that puts these distributions' files back."""
    distributions = list(dict.fromkeys(distributions))
    for one in distributions:
        if entry := python_path_entry(one):
            return (
                f"Install {one.pin} afresh in {entry}, which PYTHONPATH puts before pip's folder."
            )
    pins = (one.pin for one in distributions)
    return pip_install(survey, distributions, "--force-reinstall", "--no-deps", *pins)


def python_path_entry(installed: Installed) -> str:
    """The entry of PYTHONPATH that a distribution is found through, if any."""
    root = os.path.realpath(installed.info.parent)
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(":"))
    return next((entry for entry in entries if os.path.realpath(entry) == root), "")


def set_variables(values: Mapping[str, str]) -> str:
    """The command that gives variables these values, and unsets those whose value is empty."""
    return " && ".join(
        f"export {name}={shlex.quote(value)}" if value else f"unset {name}"
        for name, value in values.items()
    )


def _wheel_folder(installed: Installed) -> Iterator[str]:
    """The folder of the wheel file that it was installed from, if that is still there."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, OSError):
        url = urlsplit(json.loads(installed.read("direct_url.json"))["url"])
        path = Path(unquote(url.path))
        if url.scheme == "file" and path.suffix == ".whl" and path.is_file():
            yield str(path.parent)
