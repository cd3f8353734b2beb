"""Keeping credentials out of logs and reports."""

import re
from collections.abc import Callable, Mapping
from typing import Any

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+(?=@)")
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
    redact = redactor(environment)

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: walk(item) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item) for item in value]
        return redact(value) if isinstance(value, str) else value

    return walk(data)
