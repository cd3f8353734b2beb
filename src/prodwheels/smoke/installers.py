"""Installing a variant with pip or with uv, from the same sources."""

import ast
import sys
from collections.abc import Sequence
from pathlib import Path

from prodwheels import process
from prodwheels.environment import Venv, isolated_environment, pip_command

_TIMEOUT_SECONDS = 3600
# pip's settings and uv's variables for them. uv's lists are split on the given text.
_UV_VARIABLES = {
    "index-url": ("UV_INDEX_URL", None),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "cert": ("SSL_CERT_FILE", None),
}


def find_uv() -> str:
    return str(process.find_program("uv", "Install it with pip, or give --installer pip."))


def install(installer: str, venv: Venv, wanted: Sequence[str], index: str, scratch: Path) -> None:
    """`wanted` are paths or requirements. What they need besides comes from pip's own sources."""
    env = {**isolated_environment(), "TMPDIR": str(scratch)}
    if installer == "pip":
        command = [*pip_command(venv.python), "install", "--no-compile", "--quiet"]
        if index:
            # In the environment, since any user can read a command line and the password in it.
            extra = _pip_settings().get("extra-index-url", "")
            env["PIP_EXTRA_INDEX_URL"] = f"{index} {extra}"
    else:
        command = [
            find_uv(),
            "pip",
            "install",
            "--python",
            str(venv.python),
            "--no-cache",
            "--quiet",
        ]
        command += ["--index-strategy", "unsafe-best-match"]  # As pip does.
        settings = _pip_settings()
        for setting, (variable, separator) in _UV_VARIABLES.items():
            if value := settings.get(setting):
                env.setdefault(variable, separator.join(value.split()) if separator else value)
        if index:
            env["UV_EXTRA_INDEX_URL"] = f"{index} {env.get('UV_EXTRA_INDEX_URL', '')}".strip()
        elif settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            command.append("--no-index")
    if index:
        env["PIP_NO_INDEX"] = "0"
    process.run([*command, *wanted], env=env, cwd=scratch, timeout=_TIMEOUT_SECONDS)


def _pip_settings() -> dict[str, str]:
    """uv reads none of pip's settings, yet a machine's mirror is usually set only there."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    lines = process.run(command, env=isolated_environment()).stdout.splitlines()
    pairs = [line.partition("=") for line in lines]
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for key, _, value in pairs
        if key.startswith(section)
    }
