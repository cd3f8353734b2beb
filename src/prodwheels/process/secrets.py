"""Which values of an environment are secrets."""

import os
import re
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from prodwheels.process.urls import logins

_SECRET_NAME = re.compile(
    r"""PASSWORD|PASSWD|PASSPHRASE|SECRET(?!AR)|CREDENTIAL|AUTHORIZATION|TOKEN(_|$)
    | (API|ACCESS|ACCOUNT|DEPLOY|ENCRYPTION|LICENSE|MASTER|PRIVATE|SIGNING|SSH)_?KEY
    | (^|_)(PASS|SSHPASS|PGPASS|PSW|CREDS|PAT)$ | _PWD$""",
    re.VERBOSE,
)
_PERHAPS_SECRET_NAME = re.compile(r"(^|_)(KEYS?|AUTH|PW|TOKENS|COOKIE|WEBHOOK|SIG(NATURE)?)(_|$)")
# Secrets under any name: a private key, and the tokens of GitHub, GitLab and PyPI.
_SECRET_VALUE = re.compile(
    r"(?s)(?=-----).*PRIVATE KEY-----|(gh[opsu]_|github_pat_|glpat-|pypi-Ag)[\w-]{20,}$"
)
# These say where a secret is, whose it is or how it is used.
_ABOUT_A_SECRET = re.compile(
    r"(FILE|PATH|DIR|DIRECTORY|NAME|SOCK)$"
    r"|_(ID|ARN|USER|USR|EMAIL|HOST|URL|URI|ENDPOINT|TYPE|METHOD|HELPER|PROVIDER|BACKEND|STORE)$"
)
_PUBLIC_NAME = re.compile(r"(^|_)(CACHE|PUBLIC|PUB|(PAD|EOS|BOS|UNK))_(KEY|TOKEN)")
_SWITCH = re.compile(r"(?i)\W*|\d{1,3}|true|false|on|off|yes|no|none|null|auto")
# NAME=value or "name": "value", inside a value such as CFLAGS or a JSON document.
_SETTING = re.compile(
    r"""(?<![\w.])(?:-D)?(?P<name>[A-Za-z][\w-]{0,80})(?::[A-Z]+(?==))?(?:=|"\s*:\s*(?="))
    (?:\\?"(?P<double>(?:[^"\\]|\\[^"])*)|'(?P<single>[^']*)|(?=(?P<bare>[^\s;&'"]+)))""",
    re.VERBOSE,
)
_LINE_BREAK = re.compile(r"[\r\n]+|\\n")
_WORDS = re.compile(r"[A-Z]?[a-z]{1,15}([ _.-][a-z]{1,15})?|[A-Z]{1,15}|[\d.]{1,15}")
_SEQUENCES = f"{string.digits}{string.ascii_lowercase} {string.digits * 4}"
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.:-]{16,}")
_COMMIT = re.compile(r"(?i)[0-9a-f]{40}")  # Or a signing key's fingerprint.
_SHORTEST_DISTINCTIVE = 8


@dataclass(frozen=True)
class Secret:
    variable: str
    text: str
    # So unlike ordinary text that it is this secret wherever it turns up. "postgres" is not.
    distinctive: bool


def is_secret_name(name: str) -> bool:
    """Whether a variable, flag or parameter of this name surely holds a secret."""
    name = _normalized(name)
    return bool(_SECRET_NAME.search(name)) and not (
        _ABOUT_A_SECRET.search(name) or _PUBLIC_NAME.search(name)
    )


def is_switch(value: str) -> bool:
    """Whether a value is a switch such as 1 or OFF, which is no secret whatever its name."""
    return bool(_SWITCH.fullmatch(value))


def secrets_in(environment: Mapping[str, str]) -> list[Secret]:
    """Secret values, each line of one, and the credentials inside any other value."""
    found = (
        Secret(variable, text, is_distinctive)
        for variable, value in environment.items()
        for text, is_distinctive in _pieces(variable, value)
    )
    return list(dict.fromkeys(found))


def _pieces(name: str, value: str) -> Iterator[tuple[str, bool]]:
    yield from _named(name, value)
    for setting in _SETTING.finditer(value):
        yield from _named(setting["name"], setting[setting.lastgroup or 0])
    for login in _logins(value):
        user, _, password = login.partition(":")
        if password in ("", "x-oauth-basic"):  # Then the user may be a token.
            if _RANDOM.fullmatch(user):
                yield user, True
        else:
            yield from _named("PASSWORD", password)
            yield from _named("PASSWORD", unquote(password))


def _logins(value: str) -> list[str]:
    # In a value that is one URL, the password may have blanks too.
    if re.match(r"[\w+]+://[^\s/:@]*:[^\s/@]* ", value) and value.count("://") == 1:
        return [value[start:end] for start, end in logins(value.replace(" ", "_"))]
    return [value[start:end] for start, end in logins(value)]


def _named(name: str, value: str) -> Iterator[tuple[str, bool]]:
    value, normalized = value.strip(), _normalized(name)
    is_sure = is_secret_name(name) or bool(_SECRET_VALUE.match(value))
    is_suspect = _SECRET_NAME.search(normalized) or _PERHAPS_SECRET_NAME.search(normalized)
    if not is_sure and (not is_suspect or _PUBLIC_NAME.search(normalized)):
        return
    if is_switch(value) or ("BEGIN CERTIFICATE" in value and "PRIVATE" not in value):
        return
    if os.path.isabs(value) and (not is_sure or os.path.lexists(value)):
        return
    lines = [line.strip() for line in _LINE_BREAK.split(value)]
    if len(lines) > 1:
        yield value, True
        for line in lines:
            if not is_switch(line):
                # Armour such as -----BEGIN, and a document's other lines, are in many files.
                is_plain = not re.search(r"""[\s"']|-----""", line)
                yield line, is_plain and not _is_ordinary(line)
    elif is_sure:
        yield value, not _is_ordinary(value)
    elif not _is_ordinary(value):
        is_public = _ABOUT_A_SECRET.search(normalized) or _COMMIT.fullmatch(value)
        yield value, bool(_RANDOM.fullmatch(value)) and not is_public


def _is_ordinary(text: str) -> bool:
    is_pattern = text.lower() in _SEQUENCES or len(set(text)) < 3
    return len(text) < _SHORTEST_DISTINCTIVE or is_pattern or bool(_WORDS.fullmatch(text))


def _normalized(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()
