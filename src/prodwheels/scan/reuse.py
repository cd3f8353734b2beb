"""When an earlier scan may stand for a new one: the same bytes, the same tool, no new question.

A wheel is known by a hash of all of its bytes, never by its path, size or times. So a copy is
recognised, and no change goes unseen.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from prodwheels import resources
from prodwheels.archive import WheelReader
from prodwheels.parts import Part, parts_inside
from prodwheels.scan import stored
from prodwheels.scan.cache import ScanCache
from prodwheels.scan.evidence import Rule, Rules, rules_for
from prodwheels.wheelset.contents import Binary, WheelReport, kernel_data_folders

# Taken on import: an upgrade during a long build must not lend its name to the code that runs.
_SCANNER = (resources.source_digest(), sys.version)
_TAIL = 64 << 10
_PIECE = 64 << 20  # For one thread to hash.
_READ = 2 << 20
# A write shows in a file's times only if the clock has moved on since the last one. The coarsest
# file systems count in seconds, and a mapped page is noticed again only once it is written out.
_SETTLED_SECONDS = 60


class Question(NamedTuple):
    """What a scan is asked, besides the wheel."""

    evidence: Rules
    deep: bool
    parts: Sequence[Part] | None


def scan_once(
    path: Path,
    question: Question,
    scan: Callable[[WheelReader], WheelReport],
    cache: ScanCache | None,
    pool: Executor,
    unfinished: list[Future[None]],
) -> WheelReport:
    """Return a wheel's cached report, or `scan` it and leave a task to keep it in `unfinished`."""
    wheel = None
    with suppress(OSError):  # The reader tells what is wrong.
        wheel = _WheelFile(path, pool) if cache and path.is_file() else None
    if not (cache and wheel):
        with WheelReader(path) as reader:
            return scan(reader)

    def keep(report: WheelReport, before: bytes | None, after: Callable[[], bytes]) -> None:
        digest = after()
        if before in (None, digest) and wheel.has_the_same_times():
            with suppress(ValueError):
                cache.write(key, stored.to_bytes(report, [digest, *_asked(report, question)]))

    with ExitStack() as stack:
        stack.callback(wheel.close)
        key = wheel.key(question.deep)
        if report := _recalled(cache.read(key), path, question, wheel):
            return report
        if not question.deep:
            deep = _recalled(cache.read(wheel.key(True)), path, question, wheel)
            if deep and not (deep.problems or deep.unread):
                return _headers_only(deep)
        before = None if wheel.is_settled else wheel.start_hashing()()
        with WheelReader(path) as reader:
            is_same_file = os.path.samestat(wheel.status, os.fstat(reader.fileno()))
            report = scan(reader)
        if is_same_file:
            # The hashing is queued first, so the task that waits for it cannot hold it up.
            keeping = pool.submit(keep, report, before, wheel.start_hashing())
            stack.pop_all()
            keeping.add_done_callback(lambda _: wheel.close())
            unfinished.append(keeping)
        return report


def _recalled(
    entry: memoryview | None, path: Path, question: Question, wheel: "_WheelFile"
) -> WheelReport | None:
    if not entry:
        return None
    digest = wheel.start_hashing()
    try:
        report, (old_digest, old_rules, old_parts) = stored.from_bytes(entry, path)
    except ValueError:
        return None
    rules, parts = _asked(report, question)
    if old_digest != digest() or (question.deep and parts != old_parts):
        return None
    if rules == old_rules:
        return report
    # Seeking the other features may be what met the unreadable code.
    if report.unread or any(old_rules.get(feature) != rules[feature] for feature in rules):
        return None
    binaries = (
        replace(binary, evidence=tuple(proof for proof in binary.evidence if proof[0] in rules))
        for binary in report.binaries
    )
    return replace(report, binaries=tuple(binaries))


def _headers_only(deep: WheelReport) -> WheelReport:
    """What a scan that is not deep finds in the same, undamaged wheel."""
    return replace(
        deep,
        binaries=tuple(Binary(one.path, one.size, one.elf, one.digest) for one in deep.binaries),
        kernel_data=tuple(kernel_data_folders((one.name, one.size) for one in deep.members)),
        sources={},
        absolute_paths={},
        entry_points=b"",
    )


def _asked(report: WheelReport, question: Question) -> tuple[dict[str, Any], dict[str, Any]]:
    """The rules and the parts that bear on this wheel. Commands differ mostly in the others."""
    rules: dict[str, set[Rule]] = {}
    parts = {}
    for binary in report.binaries if question.deep else ():
        if binary.elf.loadable:
            for feature, rule in rules_for(binary.path, binary.elf, question.evidence):
                rules.setdefault(feature, set()).add(rule)
        if len(binary.code.fat_binaries) > 1:
            parts[binary.path] = parts_inside(binary.path, question.parts)
    return {feature: frozenset(found) for feature, found in rules.items()}, parts


class _WheelFile:
    """An open wheel, as bytes."""

    def __init__(self, path: Path, pool: Executor) -> None:
        self._name, self._pool = path.name, pool
        self._file = path.open("rb", buffering=0)
        self._tasks: list[Future[bytes]] = []
        self.status = os.fstat(self._file.fileno())
        self.is_settled = time.time() - self.status.st_ctime > _SETTLED_SECONDS

    def close(self) -> None:
        wait([task for task in self._tasks if not task.cancel()])
        self._file.close()

    def key(self, deep: bool) -> str:
        """Where its entry would be. It takes only the file's end, so that a scan starts at once.

        The file's name counts, since a report takes the name, version and tags from it.
        """
        size = self.status.st_size
        facts = (_SCANNER, self._name, size, deep)
        tail = os.pread(self._file.fileno(), _TAIL, max(size - _TAIL, 0))
        return blake3(ascii(facts).encode()).update(tail).hexdigest()

    def start_hashing(self) -> Callable[[], bytes]:
        """Hash every byte, on the pool. Returns a function that waits for the result."""
        starts = range(0, self.status.st_size, _PIECE)
        tasks = [self._pool.submit(self._hash, start) for start in starts]
        self._tasks += tasks
        return lambda: blake3(b"".join(task.result() for task in tasks)).digest()

    def has_the_same_times(self) -> bool:
        """Whether nothing has written to it since it was opened, if it `is_settled`."""
        old, new = self.status, os.fstat(self._file.fileno())
        return (old.st_size, old.st_ctime_ns) == (new.st_size, new.st_ctime_ns)

    def _hash(self, start: int) -> bytes:
        found, end = blake3(), start + _PIECE
        buffer = memoryview(bytearray(min(_READ, self.status.st_size)))
        while size := os.preadv(self._file.fileno(), [buffer[: end - start]], start):
            found.update(buffer[:size])
            start += size
        return found.digest()
