"""The only place that starts a program."""

from prodwheels.process.runner import (
    ProcessError,
    Result,
    find_program,
    own_environment,
    run,
    run_logged,
)

__all__ = ["ProcessError", "Result", "find_program", "own_environment", "run", "run_logged"]
