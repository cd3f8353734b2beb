"""Installing a variant with pip or with uv, from the same sources."""

import ast
import sys
from collections.abc import Mapping, Sequence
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


def pip_certificates() -> str | None:
    """The file of authorities that pip is told to trust, if any."""
    return _pip_settings(isolated_environment()).get("cert")


def install(installer: str, venv: Venv, wanted: Sequence[str], index: str, scratch: Path) -> None:
    """Install into an environment with pip or uv.

    `wanted` are paths or requirements. What they need besides comes from pip's own sources.
    """
    # The index goes in the environment: any user can read a command line, and a password in it.
    env = {**isolated_environment(), "TMPDIR": str(scratch), **(_with(index) if index else {})}
    if installer == "pip":
        command = [*pip_command(venv.python), "install", "--no-compile"]
    else:
        command = [find_uv(), "pip", "install", "--python", str(venv.python), "--no-cache"]
        command += ["--index-strategy", "unsafe-best-match"]  # As pip does.
        settings = _pip_settings(env)
        command += ["--no-index"] if _is_offline(settings) else []
        for setting, (variable, separator) in _UV_VARIABLES.items():
            if value := settings.get(setting):
                env.setdefault(variable, separator.join(value.split()) if separator else value)
        if index:
            env["UV_INDEX"] = f"{index} {env.get('UV_INDEX', '')}".strip()
    process.run([*command, "--quiet", *wanted], env=env, cwd=scratch, timeout=_TIMEOUT_SECONDS)


def _with(index: str) -> dict[str, str]:
    settings = _pip_settings(isolated_environment())
    if _is_offline(settings):
        return {"PIP_NO_INDEX": "0", "PIP_INDEX_URL": index}
    return {"PIP_EXTRA_INDEX_URL": f"{index} {settings.get('extra-index-url', '')}"}


def _is_offline(settings: Mapping[str, str]) -> bool:
    return settings.get("no-index", "").lower() in ("1", "true", "yes", "on")


def _pip_settings(env: Mapping[str, str]) -> dict[str, str]:
    """pip's settings, to pass on to uv.

    uv reads none of pip's settings, yet a machine's mirror is usually set only there.
    """
    command = [sys.executable, "-m", "pip", "config", "list"]
    lines = process.run(command, env=env).stdout.splitlines()
    pairs = [line.partition("=") for line in lines]
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for key, _, value in pairs
        if key.startswith(section)
    }
