"""The only place that starts a program."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prodwheels.process.runner import (
        ProcessError,
        Result,
        find_program,
        own_environment,
        run,
        run_logged,
    )
else:

    def __getattr__(name: str) -> object:
        """Import the runner at its first use: every command hides secrets, and few run programs."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from prodwheels.process import runner

        return getattr(runner, name)


__all__ = ["ProcessError", "Result", "find_program", "own_environment", "run", "run_logged"]
