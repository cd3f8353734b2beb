"""The absolute paths that a wheel's CMake packages and pkg-config files hand to their users."""

import re

from prodwheels.archive import Member

_MAX_BYTES = 1 << 20
_MAX_PATHS = 16
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# What an exported target links and includes. Hints for `find_*` are only guesses, and do no harm.
_TARGET_PROPERTY = re.compile(r'\b(?:INTERFACE|IMPORTED)_[A-Z_]{1,64}\s{1,64}"([^"]*)"')
_RESULT_VARIABLE = re.compile(
    r'^set ?\(\w{1,128}_(?:PREFIX|DIRS?|LIBRARY|LIBRARIES) {1,64}("[^"]*"|[^\s()]*)', re.MULTILINE
)
_PACKAGE_FILE = re.compile(r"(config|targets(-\w{1,32})?)\.cmake$", re.IGNORECASE)
_PC_FIELD = re.compile(r"^(?:\w+ ?=|(?:Libs|Cflags)[\w.]*:)(.*)", re.MULTILINE)
_PATH = re.compile(r'(?:^|[\s;"]|-[IL]|_ONLY:)(/[\w.+-]{1,255}/[^\s;">]{1,1024})')
# The compiler searches these anyway.
_DEFAULT_FOLDER = re.compile(r"(/usr)?/(include|lib|lib64|lib/\w+-linux-gnu|bin|share)/?")


def is_build_file(member: Member) -> bool:
    return member.size <= _MAX_BYTES and member.name.endswith((".cmake", ".pc"))


def absolute_paths(name: str, data: bytes) -> tuple[str, ...]:
    """The first few, in the file's order."""
    text = _COMMENT.sub("", data.decode("utf-8", "replace"))
    if name.endswith(".pc"):
        values = _PC_FIELD.findall(text)
    else:
        values = _TARGET_PROPERTY.findall(text)
        values += _RESULT_VARIABLE.findall(text) if _PACKAGE_FILE.search(name) else []
    paths = dict.fromkeys(path for value in values for path in _PATH.findall(value))
    return tuple(path for path in paths if not _DEFAULT_FOLDER.fullmatch(path))[:_MAX_PATHS]
