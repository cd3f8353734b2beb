"""From options to a plan."""

from collections.abc import Mapping

from prodwheels.builder.locked import locked_request
from prodwheels.builder.options import PlanOptions
from prodwheels.builder.request import make_request
from prodwheels.environment import isolated_environment
from prodwheels.plan import Plan, make_plan
from prodwheels.progress import ProgressReporter


def plan_from_options(
    options: PlanOptions,
    reporter: ProgressReporter,
    env: Mapping[str, str] | None = None,
    *,
    to_build: bool = False,
) -> Plan:
    """Make a plan, and report its warnings. `env` stands for the user's environment.

    Only a plan `to_build` needs every toolchain, and fetches a lock's sources.
    """
    env = isolated_environment() if env is None else env
    if options.lock:
        request = locked_request(options.lock, options, env, to_build, reporter.status)
    else:
        request = make_request(options, env, to_build)
    plan = make_plan(request)
    for warning in plan.warnings:
        reporter.warning(warning)
    return plan
