"""Keeping secrets out of logs, reports and locks."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import quote, quote_plus

from prodwheels.process.secrets import Secret, is_secret_name, is_switch, secrets_in
from prodwheels.process.urls import logins

HIDDEN = "****"

_URL_PARAMETER = re.compile(
    r"(?i)([?&][\w-]*(?:token|key|sig|signature|secret|password|credential)=)[^&\s'\"]+"
)
_HEADER = re.compile(r"(?i)(authorization[\"']?: *[\"']?(?:bearer|basic|token) +)[^\s'\"]+")
# NAME=value, --name=value and --name value. Lower-case names are left: they are source code.
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?:(?:-D)?(?P<name>[A-Z][A-Z0-9_]*)(?::[A-Z]+)?=|--(?P<flag>[a-z][a-z-]*)[=\ ])
    (?=(?P<value>'[^'\n]*'|\\?"[^"\n]*"|[^\s'"-][^\s'"]*))""",
    re.VERBOSE,
)
_ANY_NAME = re.compile(r"(?i)pass|secret|token|key|cred|auth|pwd|psw|_pat\b")
_SHORTEST_WORD = 4  # Hiding each "a" would shred the log.


def redactor(*environments: Mapping[str, str], words: bool = True) -> Callable[[str], str]:
    """A function that hides credentials by their shape, and the secrets of `environments`.

    A secret that is an ordinary word, such as the password "postgres", is hidden where it stands
    alone. Without `words` it is not, since a result must keep its names and paths.
    """
    secrets = [secret for environment in environments for secret in secrets_in(environment)]
    anywhere = _longest_first([secret for secret in secrets if secret.distinctive])
    alone = _longest_first([secret for secret in secrets if words and not secret.distinctive])

    def redact(text: str) -> str:
        for spelling in anywhere:
            text = text.replace(spelling, HIDDEN)
        text = _without_shapes(text)
        for spelling in alone:
            if spelling in text:
                text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", HIDDEN, text)
        return text

    return redact


def redacted(data: Any, environment: Mapping[str, str]) -> Any:
    """A result's JSON data, with the secrets in its strings hidden."""
    return map_strings(data, redactor(environment, words=False))


def redacted_settings(settings: Mapping[str, Any], *others: Mapping[str, str]) -> dict[str, Any]:
    """Variables with their secrets hidden, however short, and with those of `others` too."""
    texts = {name: value for name, value in settings.items() if isinstance(value, str)}
    redact = redactor(texts, *others)
    whole = {s.variable for s in secrets_in(texts) if s.text == texts[s.variable].strip()}
    return {**settings, **{n: HIDDEN if n in whole else redact(v) for n, v in texts.items()}}


def redacted_commands(
    commands: Iterable[Sequence[str]], *environments: Mapping[str, str]
) -> list[list[str]]:
    redact = redactor(*environments)

    def shown(before: str, word: str) -> str:
        is_flag = re.fullmatch(r"--[a-z-]+", before) and is_secret_name(before)
        return HIDDEN if is_flag and not word.startswith("-") else redact(word)

    return [[shown(*pair) for pair in pairwise(("", *command))] for command in commands]


def map_strings(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: map_strings(item, change) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [map_strings(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


def spellings(text: str) -> set[str]:
    """`text` as programs print it: raw, and quoted for a URL, JSON, Python or a shell."""
    data = os.fsencode(text) if re.search("[\udc80-\udcff]", text) else text.encode()
    return {
        text,
        data.decode(errors="replace"),
        quote(data, safe=""),
        quote_plus(data),
        json.dumps(text)[1:-1],
        repr(text)[1:-1],
        text.replace("'", "'\"'\"'"),
        text.replace("'", "'\\''"),
    }


def _longest_first(secrets: list[Secret]) -> list[str]:
    texts = (secret.text for secret in secrets if len(secret.text) >= _SHORTEST_WORD)
    return sorted({spelled for text in texts for spelled in spellings(text)}, key=len, reverse=True)


def _without_shapes(text: str) -> str:
    if ":/" in text:
        text = _URL_PARAMETER.sub(rf"\1{HIDDEN}", _hiding(text, list(logins(text))))
    if _ANY_NAME.search(text):
        spans = [
            match.span("value")
            for match in _ASSIGNMENT.finditer(text)
            if is_secret_name(match["name"] or match["flag"])
            and not is_switch(match["value"].strip("\\'\""))
        ]
        text = _HEADER.sub(rf"\1{HIDDEN}", _hiding(text, spans))
    return text


def _hiding(text: str, spans: list[tuple[int, int]]) -> str:
    kept, position = [], 0
    for start, end in spans:
        if start >= position:
            kept += [text[position:start], HIDDEN]
        position = max(position, end)
    return "".join(kept) + text[position:]
