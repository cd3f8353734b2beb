"""What every stage of a build is given."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from prodwheels.parts import Part
from prodwheels.pipeline.hashes import Hashes
from prodwheels.pipeline.stamps import Stamps, digest
from prodwheels.plan import Request, Step, VariantPlan

# Set in a git hook. With them, a build's git commands would act on the user's repository.
_GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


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
    # The optional parts of the user's other recipes, whose wheels may be among the providers.
    parts: tuple[Part, ...] = ()
    other_outputs: tuple[Path, ...] = ()  # Folders that are no source, such as a nightly's index.


@dataclass(frozen=True)
class StageTime:
    title: str
    seconds: float
    skipped: bool


@dataclass(frozen=True)
class Context:
    request: Request
    variant: VariantPlan
    options: BuildOptions
    reporter: Reporter
    times: list[StageTime] = field(default_factory=list)
    # For any Python but the first, the first's context. It does what a vendor's Pythons share.
    first_python: "Context | None" = None

    @cached_property
    def hashes(self) -> Hashes:
        return self.first_python.hashes if self.first_python else Hashes(self.variant.folder)

    @property
    def label(self) -> str:
        """The variant's name in titles and errors."""
        backend, version = self.variant.backend, self.variant.python_version
        return f"{backend} (Python {version})" if len(self.request.pythons) > 1 else backend

    def contents(self, files: Iterable[Path]) -> dict[str, str]:
        """Each file's hash by its path. A file is read again only after it has changed."""
        return {str(file): self.hashes.of(file) for file in files}

    def user_env(self, step: Step) -> dict[str, str]:
        """The user's variables that reach a step, and may change what it makes."""
        others = (*step.unset_env, *step.runner_env)
        return {name: value for name, value in self.request.user_env.items() if name not in others}

    def env(self, step: Step) -> dict[str, str]:
        env = {**self.user_env(step), **step.env, **step.runner_env}
        return {name: value for name, value in env.items() if name not in _GIT_LOCATIONS}

    def toolchain_digest(self) -> str:
        toolchain = self.variant.toolchain
        return digest(toolchain and (toolchain.version, self.contents(toolchain.code_generators)))

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        title, start = f"{self.label}: {what}", time.monotonic()
        self.reporter.started(title)
        yield
        self._finish(StageTime(title, time.monotonic() - start, skipped=False))

    def skipped(self, what: str) -> None:
        self._finish(StageTime(f"{self.label}: {what}", 0, skipped=True))

    def is_current(self, folder: Path, name: str, inputs: str) -> bool:
        """Whether a stage made its outputs from these inputs, and from files that are the same."""
        stamps = Stamps(folder)
        return stamps.is_current(name, digest(folder, inputs)) and all(
            self.hashes.of(path) == content for path, content in stamps.result(name).items()
        )

    def stage(
        self,
        folder: Path,
        name: str,
        what: str,
        inputs: str,
        work: Callable[[], Iterable[Path]],
        read: Callable[[], Mapping[str, str]] = dict,
    ) -> Sequence[Path]:
        """Do `work`, unless it is current.

        `read` gives the hashes of the inputs that are known only once the work is done.
        """
        stamps = Stamps(folder)
        if self.is_current(folder, name, inputs):
            self.skipped(what)
            return stamps.outputs(name)
        stamps.forget(name)
        with self.timed(what):
            outputs, found = tuple(work()), read()
        Stamps(folder).record(name, digest(folder, inputs), outputs, found)
        return outputs

    def _finish(self, stage: StageTime) -> None:
        self.times.append(stage)
        self.reporter.finished(stage.title, stage.seconds, stage.skipped)
