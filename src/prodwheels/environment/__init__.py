"""Virtual environments, and the GPUs that they can use."""

from prodwheels.environment.venv import Venv, isolated_environment, pip_command

__all__ = ["Venv", "isolated_environment", "pip_command"]
