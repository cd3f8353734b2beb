"""Finding the first real error in a build's output, one line at a time."""

import re
from collections import deque

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CAUSE = re.compile(
    r"""
      ^\S.*:\d+(:\d+)?:\ (fatal\ )?error:      # gcc and clang
    | ^\S.*\(\d+\):\ (catastrophic\ )?error    # nvcc's front end
    | ^(\S*/)?(clang|g?cc|g\+\+|c\+\+|cc1|collect2|ld|lld|hipcc|ninja)[\w.+-]*:\ (fatal\ )?error
    | ^(\S*/)?ld[\w.]*:\ cannot\ find
    | ^(nvcc|ptxas|nvlink).*\ (fatal|error)\s*:
    | ^(fatal\ )?error:\ (?!subprocess-exited|metadata-generation|command\ )
    | :\ (undefined\ reference\ to|multiple\ definition\ of|relocation\ truncated)
    | ^LLVM\ ERROR
    | ^CMake\ Error
    | ^ERROR:\ (Could\ not|No\ matching|Cannot\ install)
    | ^WARNING:\ Retrying\ \(Retry\(total=0      # pip's last try to reach an index
    | No\ space\ left\ on\ device
    """,
    re.VERBOSE,
)
# These only say that something else failed, so they count when nothing better turns up.
_SYMPTOM = re.compile(r"^FAILED: |^(\w+\.)*\w+(Error|Exception): ")
# A cause only in a step that failed: scripts often try programs that they can do without.
_NO_PROGRAM = re.compile(r"^\S*sh: .*: (command )?not found$")
_END_OF_ERROR = re.compile(r"^\[\d+/\d+\] |^ninja: build stopped|^FAILED: |errors? generated|^-- ")
_LEAD_IN = re.compile(r"^In file included from |^\s+from .*[:,]$|: In (function|instantiation)")
_MOST_LINES = 15
_WIDEST = 400


class FirstError:
    """Finds the first error in a build's output.

    Feed it every line; `excerpt()` is then the first cause of failure, with its context.
    """

    def __init__(self) -> None:
        self._cause: list[str] = []
        self._open = False
        self._symptom = ""
        self._tail: deque[str] = deque(maxlen=_MOST_LINES)

    def feed(self, line: str) -> None:
        line = _COLOUR.sub("", line.rstrip())
        if not line:  # CMake's errors are half blank, and end with their cause.
            return
        shown = line if len(line) <= _WIDEST else line[:_WIDEST] + " ..."
        if self._open:
            self._open = len(self._cause) < _MOST_LINES and not _END_OF_ERROR.search(line)
            if self._open:
                self._cause.append(shown)
        elif not self._cause:
            if _CAUSE.search(shown):
                self._cause = [*self._lead_in(), shown]
                self._open = True
            elif self._symptom.startswith("FAILED") and _NO_PROGRAM.search(shown):
                self._cause = [self._symptom, shown]
            elif not self._symptom and _SYMPTOM.search(shown):
                self._symptom = shown
        self._tail.append(shown)

    def _lead_in(self) -> list[str]:
        return [line for line in list(self._tail)[-2:] if _LEAD_IN.search(line)]

    def excerpt(self) -> str:
        if self._cause:
            return "\n".join(self._cause).rstrip()
        lines = list(self._tail)
        if self._symptom and self._symptom not in lines:
            lines = [self._symptom, "...", *lines]
        return "\n".join(lines).strip()
