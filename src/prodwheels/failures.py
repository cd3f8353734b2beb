"""Any exception as an error with a cause and a fix."""

import errno
import re
from collections.abc import Iterator

from prodwheels.errors import InputError, ProdwheelsError

_OS_ERROR_HINTS = {
    errno.ENOSPC: "Free some disk space, then run the command again.",
    errno.EDQUOT: "Free some disk space, then run the command again.",
    errno.EFBIG: "Raise the limit on a file's size (`ulimit -f`), or use another file system.",
    errno.EMFILE: "Raise the limit on open files (`ulimit -n`).",
    errno.EACCES: "Choose a path that you may use.",
    errno.EROFS: "Choose a path that you may write to.",
}
# How the loader, threads, zlib, zstd, OpenSSL and the interpreter say that they got no memory.
_NO_MEMORY = re.compile(
    r"(?i)failed to map segment|cannot map zero-fill|can(not|'t) allocate|can't start new thread"
    r"|out of memory|not enough memory|allocation error|malloc failure|^Error -4 "
    r"|without (setting an )?exception|MemoryError"
)
_NOT_UNICODE = re.compile("surrogates not allowed|string_unicode")


def explained(error: BaseException) -> ProdwheelsError:
    # First, since a reader may have taken the failure for damage in its file.
    if any(map(_is_lack_of_memory, _causes(error))):
        return ProdwheelsError(
            "there is not enough memory, or the limit on threads is reached",
            "Free some memory, or raise the limit (`ulimit -v`, `ulimit -u`, or the container's). "
            "Fewer cores need less: try `taskset -c 0`, and --jobs for a build.",
        )
    if isinstance(error, ProdwheelsError):
        return error
    if isinstance(error, OSError) and error.errno:
        where = f"{error.filename}: " if error.filename else ""
        return ProdwheelsError(f"{where}{error.strerror}", _OS_ERROR_HINTS.get(error.errno, ""))
    if isinstance(error, UnicodeEncodeError):
        near = error.object[max(0, error.start - 60) : error.end + 20]
        return _not_unicode(f"{near!a} cannot be written as {error.encoding.upper()}")
    if _NOT_UNICODE.search(str(error)):
        return _not_unicode("a path or a variable is not UTF-8 text")
    return ProdwheelsError(
        f"internal error: {type(error).__name__}: {error}",
        "Please report it, with the traceback that --debug prints.",
    )


def _not_unicode(message: str) -> InputError:
    return InputError(message, "Give it a name in UTF-8, and use a locale such as LC_ALL=C.UTF-8.")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _is_lack_of_memory(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno:
        return error.errno == errno.ENOMEM
    # Our own errors quote other programs, whose lack of memory they already explain.
    is_quoted = isinstance(error, ProdwheelsError)
    return isinstance(error, MemoryError) or (not is_quoted and bool(_NO_MEMORY.search(str(error))))
