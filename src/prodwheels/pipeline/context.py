"""What every stage of a build is given."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from prodwheels.files import sha256_file
from prodwheels.pipeline.stamps import Stamps, digest, identities
from prodwheels.plan import Request, Step, Variant


class Reporter(Protocol):
    def started(self, title: str) -> None: ...
    def advanced(self, done: int, total: int) -> None: ...
    def noted(self, message: str) -> None: ...
    def finished(self, title: str, seconds: float, skipped: bool) -> None: ...


@dataclass(frozen=True)
class BuildOptions:
    output_dir: Path
    # Wheels to link against and ship, in place of those that the build would make or fetch.
    providers: tuple[Path, ...] = ()
    pip_arguments: tuple[str, ...] = ()
    sdk_devel: bool = False
    allow_external: tuple[str, ...] = ()
    waive: tuple[str, ...] = ()
    clean: bool = False
    preflight_only: bool = False


@dataclass(frozen=True)
class StageTime:
    title: str
    seconds: float
    skipped: bool


@dataclass(frozen=True)
class Context:
    request: Request
    variant: Variant
    options: BuildOptions
    reporter: Reporter
    times: list[StageTime] = field(default_factory=list)

    def env(self, step: Step) -> dict[str, str]:
        return {**self.request.user_env, **step.env, **step.runner_env}

    def toolchain_digest(self) -> str:
        toolchain = self.variant.toolchain
        return digest(toolchain and (toolchain.version, identities(toolchain.code_generators)))

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        title, start = f"{self.variant.backend}: {what}", time.monotonic()
        self.reporter.started(title)
        yield
        self._finish(StageTime(title, time.monotonic() - start, skipped=False))

    def skipped(self, what: str) -> None:
        self._finish(StageTime(f"{self.variant.backend}: {what}", 0, skipped=True))

    def stage(
        self, folder: Path, name: str, what: str, inputs: str, work: Callable[[], Iterable[Path]]
    ) -> Sequence[Path]:
        """Do `work`, unless it already made its outputs from these inputs."""
        stamps = Stamps(folder)
        if stamps.is_current(name, inputs):
            self.skipped(what)
            return stamps.outputs(name)
        stamps.forget(name)
        with self.timed(what):
            outputs = tuple(work())
        Stamps(folder).record(name, inputs, outputs)
        return outputs

    def _finish(self, stage: StageTime) -> None:
        self.times.append(stage)
        self.reporter.finished(stage.title, stage.seconds, stage.skipped)


def emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


@contextmanager
def remade(folder: Path) -> Iterator[Path]:
    """An emptied folder. A wheel that comes out the same keeps its time, so nothing is redone."""
    before = {wheel: (sha256_file(wheel), wheel.stat()) for wheel in folder.glob("*.whl")}
    yield emptied(folder)
    for wheel, (content, status) in before.items():
        if wheel.is_file() and sha256_file(wheel) == content:
            os.utime(wheel, ns=(status.st_atime_ns, status.st_mtime_ns))
