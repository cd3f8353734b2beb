"""Planning: what would be built, and why."""

from prodwheels.plan.matrix import ci_matrix
from prodwheels.plan.model import Choice, CompilerCache, Plan, Request, Step, VariantPlan
from prodwheels.plan.planner import make_plan

Variant = VariantPlan  # Its released name.

__all__ = [
    "Choice",
    "CompilerCache",
    "Plan",
    "Request",
    "Step",
    "Variant",
    "VariantPlan",
    "ci_matrix",
    "make_plan",
]
