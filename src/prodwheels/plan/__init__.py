"""Planning: what would be built, and why."""

from prodwheels.plan.matrix import ci_matrix
from prodwheels.plan.model import Choice, CompilerCache, Plan, Request, Step, Variant
from prodwheels.plan.planner import make_plan

__all__ = [
    "Choice",
    "CompilerCache",
    "Plan",
    "Request",
    "Step",
    "Variant",
    "ci_matrix",
    "make_plan",
]
