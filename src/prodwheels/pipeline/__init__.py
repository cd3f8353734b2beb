"""Running a plan, and resuming it by the digests of each stage's inputs."""

from prodwheels.pipeline.context import BuildOptions, Reporter
from prodwheels.pipeline.run import BuildResult, run_plan

__all__ = ["BuildOptions", "BuildResult", "Reporter", "run_plan"]
