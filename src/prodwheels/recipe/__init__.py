"""Recipes: the model and its loading."""

from prodwheels.recipe.condition import Condition, Profile, Situation
from prodwheels.recipe.evidence import Evidence
from prodwheels.recipe.loading import feature_evidence, load_recipe
from prodwheels.recipe.model import (
    Download,
    Feature,
    OptionalPart,
    Probe,
    Recipe,
    Settings,
    Source,
    Support,
)
from prodwheels.recipe_files import recipe_files

__all__ = [
    "Condition",
    "Download",
    "Evidence",
    "Feature",
    "OptionalPart",
    "Probe",
    "Profile",
    "Recipe",
    "Settings",
    "Situation",
    "Source",
    "Support",
    "feature_evidence",
    "load_recipe",
    "recipe_files",
]
