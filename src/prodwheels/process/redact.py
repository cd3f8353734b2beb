"""Keeping credentials out of logs and reports."""

import re
from collections.abc import Callable, Mapping
from typing import Any

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
_URL_SECRET_PARAMETER = re.compile(r"(?i)([?&][\w-]*(?:token|key|sig|signature|secret)=)[^&\s'\"]+")
_SECRET_NAME = re.compile(r"(?i)(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY|AUTH)($|_)")
_SHORTEST_SECRET = 8  # Hiding a value such as "1" would shred the log.
HIDDEN = "****"


def redactor(environment: Mapping[str, str]) -> Callable[[str], str]:
    """A function that hides URL credentials, and the secrets that `environment` holds."""
    secrets = [
        value
        for name, value in environment.items()
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET
    ]

    def redact(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
        if "://" in text:
            text = _URL_SECRET_PARAMETER.sub(rf"\1{HIDDEN}", _URL_CREDENTIALS.sub(HIDDEN, text))
        return text

    return redact


def redacted(data: Any, environment: Mapping[str, str]) -> Any:
    """JSON data with the credentials in its strings hidden."""
    return map_strings(data, redactor(environment))


def map_strings(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: map_strings(item, change) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [map_strings(item, change) for item in data]
    return change(data) if isinstance(data, str) else data
