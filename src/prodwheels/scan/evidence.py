"""The rules that prove features, as a scan needs them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from prodwheels.recipe_files import as_fields, bundled_tables
from prodwheels.targets import Backend

if TYPE_CHECKING:
    from prodwheels.recipe import Evidence


class Rule(NamedTuple):
    """The fields of `recipe.Evidence`."""

    library: str
    backend: tuple[Backend, ...] = ()
    needed: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    absent_text: tuple[str, ...] = ()
    kernel: tuple[str, ...] = ()


Rules = Mapping[str, Sequence["Evidence | Rule"]]


def bundled_evidence() -> Rules:
    """The evidence rules of the bundled recipes, by feature."""
    rules: dict[str, list[Rule]] = {}
    for name, feature in bundled_tables("features"):
        rules.setdefault(name, []).extend(Rule(**as_fields(rule)) for rule in feature["evidence"])
    return rules
