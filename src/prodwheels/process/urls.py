"""Finding the credentials in a URL, also where they are not percent-encoded as they should be."""

import re
from collections.abc import Iterator

# Path() makes one slash of the two. A URL ends at a blank, or where the next one starts.
_URL = re.compile(r"(?i)(?:(?<=\w)://|(?<=http):/|(?<=https):/)((?:(?!://)\S)+)")
_HOST = r"(?:(?:[\w-]+\.)+[A-Za-z][\w-]*|\d+(?:\.\d+){3}|localhost|\[[\w:]+\])"
_AT_HOST = re.compile(rf"@{_HOST}(?![\w.-]*@)")
_HOST_AND_PORT = re.compile(rf"{_HOST}:\d+(?!\w)|\[")
_NAME_AND_PORT = re.compile(r"[\w-]+:\d+(?!\w)")
_SSH = re.compile(r"(?i)ssh://$")


def logins(text: str) -> Iterator[tuple[int, int]]:
    """The span of each `user:password` or `token` in the URLs of `text`, without the `@`.

    The user in ssh://git@host is part of the address, so with no password it does not count.
    """
    for url in _URL.finditer(text):
        start, login = url.start(1), _login(url[1])
        if login and (":" in login or not _SSH.search(text, max(0, start - 6), start)):
            yield start, start + len(login)


def without_credentials(url: str) -> str:
    """The address alone. An HTTP URL loses its user, which is often a token, and its query."""
    is_http = bool(re.match(r"(?i)(\w+\+)?https?:", url))
    for start, end in reversed(list(logins(url))):
        user = "" if is_http else url[start:end].partition(":")[0]
        url = url[:start] + (f"{user}@" if user else "") + url[end + 1 :]
    return url.partition("?")[0] if is_http else url


def _login(address: str) -> str:
    """Find the user and password in a URL.

    `address` is all that follows the scheme. An `@` may also be in its path: repo.git@v1.
    """
    authority = address.partition("/")[0]
    user, _, host = authority.rpartition("@")
    if ":" not in authority or (user and ":" not in user and re.search(r":\d+$", host)):
        return user
    if "@" not in authority and _HOST_AND_PORT.match(address):
        return ""
    if hosts := list(_AT_HOST.finditer(address, address.index(":"))):
        return address[: hosts[-1].start()]
    if ":" in user:
        return user
    if "@" not in authority and _NAME_AND_PORT.match(address):
        return ""
    return address.rpartition("@")[0]
