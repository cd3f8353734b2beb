"""The optional parts that a user's recipes add to the bundled ones."""

from collections.abc import Sequence
from pathlib import Path

from prodwheels.parts import Part, bundled_parts
from prodwheels.recipe.loading import load_recipe
from prodwheels.recipe_files import recipe_files


def known_parts(folders: Sequence[Path] = (), also: Sequence[str] = ()) -> tuple[Part, ...]:
    """Gather every recipe's optional parts, the user's first. `also` may name some by path."""
    names = dict.fromkeys((*also, *dict(recipe_files(folders))))
    own = [part for name in names for part in load_recipe(name, folders).optional_parts()]
    return tuple(dict.fromkeys((*own, *bundled_parts())))
