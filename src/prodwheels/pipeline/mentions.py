"""The files, folders and variables that a recipe's commands and settings name."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

_LARGEST_SCRIPT = 1 << 20
# A shell sets these anew in every session.
_VOLATILE = {"_", "PWD", "OLDPWD", "SHLVL", "TERM", "COLUMNS", "LINES", "HOSTNAME", "TMPDIR"}


def named_paths(words: Iterable[str]) -> list[Path]:
    """The absolute paths that exist: whole words, values of options, items of lists."""
    found: set[str] = set()
    for word in words:
        items = (word, *re.split(r"[=;:\"']", word), *re.split(r"[=;:,\"'\s<>|()]", word))
        found.update(re.sub(r"^(-\w+|@)(?=/)", "", item) for item in items)
    return sorted({Path(name) for name in found if name[:1] == "/" and os.path.exists(name)})


def named_variables(
    env: Mapping[str, str], words: Iterable[str], scripts: Iterable[Path]
) -> dict[str, str]:
    """The variables of `env` whose names stand in these words or files.

    All of the environment would be too much: it differs between any two logins or CI jobs.
    """
    names = set(re.findall(r"\w+", " ".join(words)))
    for script in scripts:
        if script.is_file() and script.stat().st_size <= _LARGEST_SCRIPT:
            data = script.read_bytes()
            if b"\0" not in data:
                names.update(re.findall(r"\w+", data.decode(errors="replace")))
    return {name: env[name] for name in env.keys() & (names - _VOLATILE)}
