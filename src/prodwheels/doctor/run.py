"""One module's import, with all that is known about it."""

import os
import signal
from collections.abc import Mapping
from functools import cached_property

from prodwheels.doctor.libraries import Replay
from prodwheels.doctor.requirements import stack_of
from prodwheels.doctor.trace import find_crash_site, trace_import
from prodwheels.environment.survey import Installed, Survey
from prodwheels.linkage import Library


class ImportRun:
    def __init__(self, module: str, survey: Survey, timeout: float) -> None:
        self.module, self.survey, self._timeout = module, survey, timeout
        self.stack = stack_of(module, survey)
        self.trace = trace_import(survey.executable, module, timeout)
        self.replay = Replay(survey, self.trace)

    def works_with(self, variables: Mapping[str, str]) -> bool:
        """Import again with these values, of which an empty one unsets its variable."""
        env = {k: v for k, v in {**os.environ, **variables}.items() if v or k not in variables}
        return not trace_import(self.survey.executable, self.module, self._timeout, env).failed

    def owner(self, library: Library) -> Installed | None:
        return self.survey.owners.get(library.path)

    def describe(self, library: Library) -> str:
        return self.survey.describe(library.path)

    @cached_property
    def culprit(self) -> str:
        """The library that was running when the process stopped; empty if none is known."""
        trace = self.trace
        if trace.outcome != "crashed" or trace.signal == signal.SIGKILL:
            return trace.inside
        return find_crash_site(self.survey.executable, self.module, trace) or trace.inside

    @cached_property
    def own_libraries(self) -> list[Library]:
        """The libraries inside the module's package that are for this machine."""
        inside = self.module.replace(".", "/") + "/"
        found = (
            self.replay.files.find(path)
            for one in self.stack.own
            for path in one.libraries
            if path.startswith(f"{one.info.parent}/{inside}")
        )
        interpreter = self.replay.interpreter
        return [
            library
            for library in dict.fromkeys(filter(None, found))
            if library.elf.loadable
            and library.elf.kind == "shared"
            and (not interpreter or library.elf.machine == interpreter.elf.machine)
        ]

    @cached_property
    def idle_libraries(self) -> list[Library]:
        """Those of them that the import did not load, and that using the package may."""
        loaded = set(self.replay.loaded)
        return [library for library in self.own_libraries if library not in loaded]
