"""Scanning wheels: each member is inflated once, the largest first, on every core."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from prodwheels.archive import ArchiveProblem, DamagedArchive, Member, WheelReader
from prodwheels.archive.unpacking import batches
from prodwheels.binary import ELF_MAGIC, ParseBudget, TooCostly
from prodwheels.machine import usable_cores
from prodwheels.parts import Part
from prodwheels.scan.build_files import absolute_paths, is_build_file
from prodwheels.scan.cache import configured_cache
from prodwheels.scan.cpu_tests import has_unguarded_avx
from prodwheels.scan.evidence import Rules, may_be_searched
from prodwheels.scan.file import holds_code, scan_file
from prodwheels.scan.numpy_abi import numpy_abi
from prodwheels.scan.other_systems import other_system
from prodwheels.scan.python_files import is_python_file, text_to_keep
from prodwheels.scan.reuse import Question, scan_once
from prodwheels.scan.spool import spooled
from prodwheels.wheelset.contents import (
    Binary,
    Contents,
    Unread,
    WheelReport,
    gather_loose_files,
    kernel_data_folders,
)
from prodwheels.wheelset.wheel import metadata_of

_MAX_THREADS = 16
_MAX_ENTRY_POINTS_BYTES = 256 << 10
# A plain lib*.so may be a linker script.
_MUST_BE_ELF = re.compile(r"(\.abi3\.so|-linux-(gnu|musl)\.so|(^|/)lib[^/]*\.so(\.\d+)+)$")


def scan_wheel(
    path: Path,
    *,
    evidence: Rules | None = None,
    deep: bool = True,
    parts: Sequence[Part] | None = None,
) -> WheelReport:
    """Read a wheel in bounded memory, running nothing in it. Damage to members is data.

    Without `deep`, only the ELF members are read, and only as far as `Binary.elf`. A wheel that
    is in the scan cache is only hashed.
    """
    with _scanner(Question(evidence or {}, deep, parts)) as scan:
        return scan(path)


def scan_wheels(
    paths: Sequence[Path],
    *,
    evidence: Rules | None = None,
    deep: bool = True,
    parts: Sequence[Part] | None = None,
) -> list[WheelReport | DamagedArchive]:
    """Scan wheels, in the order given. A file that cannot be opened as one gives its error."""
    with scanned_wheels(paths, Question(evidence or {}, deep, parts)) as reports:
        return reports


@contextmanager
def scanned_wheels(
    paths: Sequence[Path], question: Question
) -> Iterator[list[WheelReport | DamagedArchive]]:
    """As `scan_wheels`, but the cache is filled during the block, on the cores that it leaves."""

    def attempt(path: Path) -> WheelReport | DamagedArchive:
        try:
            return scan(path)
        except DamagedArchive as error:
            return error

    # Several wheels at once, or one huge member would keep the other cores waiting.
    with _threads() as openers, _scanner(question) as scan:
        yield list(openers.map(attempt, paths))


@contextmanager
def _scanner(question: Question) -> Iterator[Callable[[Path], WheelReport]]:
    cache, unfinished = configured_cache(), list[Future[None]]()

    def scan(wheel: WheelReader) -> WheelReport:
        return _Scan(*question).run(wheel, pool)

    try:
        with _threads() as pool:
            try:
                yield lambda path: scan_once(path, question, scan, cache, pool, unfinished)
            except Exception:
                wait(unfinished)  # The command that puts the error right need not scan again.
                raise
            for task in unfinished:
                task.result()
    finally:
        if cache:
            cache.trim()


@contextmanager
def _threads() -> Iterator[Executor]:
    # One more than the cores: small members hold the GIL, so they are best read beside large ones.
    pool = ThreadPoolExecutor(min(usable_cores() + 1, _MAX_THREADS))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass
class _Scan:
    evidence: Rules
    deep: bool
    parts: Sequence[Part] | None = None
    found: dict[str, Contents] = field(default_factory=dict)
    sources: dict[str, bytes] = field(default_factory=dict)
    paths: dict[str, tuple[str, ...]] = field(default_factory=dict)
    damage: dict[str, ArchiveProblem] = field(default_factory=dict)
    stale: dict[str, ArchiveProblem] = field(default_factory=dict)
    entry_points: bytes = b""
    budget: ParseBudget = field(init=False)
    is_linux: bool = field(init=False)

    def run(self, wheel: WheelReader, pool: Executor) -> WheelReport:
        size = os.fstat(wheel.fileno()).st_size
        self.budget = ParseBudget(size)
        # A member that no installer may write is reported, and has no part in anything else.
        self.damage = {problem.member: problem for problem in wheel.misplaced_members()}
        members = tuple(member for member in wheel.members if member.name not in self.damage)
        try:
            digests = {name: entry.hash for name, entry in wheel.record.items()}
        except DamagedArchive:
            digests = {}  # `problems` tells of it.
        described = metadata_of(wheel)
        self.is_linux = described.variant.is_linux
        requires_python = str(wheel.metadata.get("Requires-Python", "")).strip()
        work = pool.map(lambda batch: self._batch(wheel, batch, digests), batches(members))
        problems = wheel.problems() if self.deep else []
        try:
            list(work)
        except TooCostly as error:
            raise DamagedArchive(wheel.path, ArchiveProblem("", error.message)) from error
        parts = [self.found[name] for name in sorted(self.found)]
        unreadable = tuple(self.damage[name] for name in sorted(self.damage))
        problems += (self.stale[name] for name in sorted(self.stale))
        return WheelReport(
            binaries=tuple(binary for part in parts for binary in part.binaries),
            kernel_data=(
                *kernel_data_folders((m.name, m.size) for m in members),
                *gather_loose_files(d for p in parts for d in p.kernel_data),
            ),
            unread=tuple(unread for part in parts for unread in part.unread),
            path=wheel.path,
            size=size,
            name=wheel.name,
            version=wheel.version,
            tags=wheel.tags,
            requires=described.requires,
            extras=described.extras,
            requires_python=requires_python,
            absolute_paths=dict(sorted(self.paths.items())),
            entry_points=self.entry_points,
            members=members,
            directory=wheel.directory,
            sources=dict(sorted(self.sources.items())),
            problems=tuple(dict.fromkeys((*problems, *unreadable))),
            unreadable=unreadable,
        )

    def _batch(self, wheel: WheelReader, batch: list[Member], digests: dict[str, str]) -> None:
        for member in batch:
            self.budget.spend(0)  # Another thread may have found the wheel to be a bomb.
            try:
                if self.deep or wheel.head(member, len(ELF_MAGIC)) == ELF_MAGIC:
                    chunks = self._chunks(wheel, member, verify=self.deep and bool(digests))
                    self._member(wheel, member, chunks, digests.get(member.name, ""))
            except DamagedArchive as error:
                self.damage[member.name] = error.problem

    def _chunks(self, wheel: WheelReader, member: Member, verify: bool) -> Iterator[bytes]:
        """A member's content, also where RECORD has another hash: pip installs it all the same."""
        try:
            yield from wheel.chunks(member, verify=verify)
        except DamagedArchive as error:
            if not error.problem.is_stale:
                raise
            self.stale[member.name] = error.problem

    def _member(
        self, wheel: WheelReader, member: Member, chunks: Iterator[bytes], digest: str
    ) -> None:
        name, first = member.name, next(chunks, b"")
        if holds_code(name, first):
            is_searched = self.deep and may_be_searched(name, self.evidence)
            with spooled(wheel, member, first, chunks, is_searched=is_searched) as file:
                found = scan_file(
                    file,
                    name,
                    evidence=self.evidence,
                    deep=self.deep,
                    digest="" if name in self.stale else digest,
                    budget=self.budget,
                    parts=self.parts,
                )
                if self.deep:
                    binaries = (_with_build_traits(binary, file) for binary in found.binaries)
                    found = replace(found, binaries=tuple(binaries))
                self.found[name] = found
        elif is_python_file(member):
            if (text := text_to_keep(member, b"".join((first, *chunks)), self.budget)) is not None:
                self.sources[name] = text
        elif is_build_file(member):
            if paths := absolute_paths(name, b"".join((first, *chunks))):
                self.budget.spend(sum(map(len, paths)))
                self.paths[name] = paths
        elif (
            member.size <= _MAX_ENTRY_POINTS_BYTES and name == f"{wheel.dist_info}/entry_points.txt"
        ):
            self.entry_points = b"".join((first, *chunks))
        else:
            for _ in chunks:  # Reading to the end checks the CRC and the hash.
                pass
            must_be_elf = ".so" in name and _MUST_BE_ELF.search(name)
            if (system := other_system(first)) and not (must_be_elf and self.is_linux):
                self.found[name] = Contents(unread=(Unread(name, system, damaged=False),))
            elif must_be_elf:
                unread = Unread(name, "it is named as a library, but is no ELF file", damaged=True)
                self.found[name] = Contents(unread=(unread,))


def _with_build_traits(binary: Binary, file: IO[bytes]) -> Binary:
    return replace(
        binary, numpy_abi=numpy_abi(binary, file), has_unguarded_avx=has_unguarded_avx(binary, file)
    )
