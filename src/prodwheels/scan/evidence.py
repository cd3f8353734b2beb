"""The rules that prove features, as a scan needs them."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from prodwheels import resources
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
    """What `recipe.feature_evidence()` gives, as a test proves, without the wait for pydantic."""
    rules: dict[str, list[Rule]] = {}
    for file in sorted(resources.recipes_dir().glob("*/recipe.toml")):
        text = file.read_text("utf-8")
        features = tomllib.loads(text).get("features", {}) if "evidence" in text else {}
        for name, feature in features.items():
            rules.setdefault(name, []).extend(map(_rule, feature.get("evidence", ())))
    return rules


def _rule(table: dict[str, Any]) -> Rule:
    lists = {key.replace("-", "_"): tuple(table[key]) for key in table.keys() - {"library"}}
    return Rule(table["library"], **lists)
