"""Write the reference of keys and placeholders in docs/recipes.md from the recipe model."""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from prodwheels.files import write_text
from prodwheels.recipe import Condition, Evidence, Feature, Probe, Recipe, Settings, Source, Support
from prodwheels.recipe.model import Download, OptionalPart, Rule
from prodwheels.recipe.template import PLACEHOLDERS

PAGE = Path(__file__).resolve().parents[1] / "docs/recipes.md"
_MARKER = "<!-- The rest is written by scripts/recipe_reference.py. -->\n"
_TABLES: dict[str, type[BaseModel]] = {
    "Top level": Recipe,
    "`[source]`": Source,
    "`[[build]]`, beside the settings": Rule,
    "Settings: in `[[build]]`, `on` and `off`": Settings,
    "`downloads`": Download,
    "`when`": Condition,
    "`[features.NAME]`": Feature,
    "`[[features.NAME.support]]`": Support,
    "`probe`": Probe,
    "`[[features.NAME.evidence]]`": Evidence,
    "`[parts.NAME]`": OptionalPart,
}


def updated(page: str) -> str:
    lines = []
    for title, model in _TABLES.items():
        lines += ["", f"### {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [
            f"| `{field.alias}` | {_default(field)} | {field.description} |"
            for name, field in model.model_fields.items()
            if model is not Rule or name not in Settings.model_fields
        ]
    lines += ["", "### Placeholders", "", "| Placeholder | Stands for |", "|---|---|"]
    lines += [f"| `{{{name}}}` | {meaning} |" for name, meaning in PLACEHOLDERS.items()]
    return page[: page.index(_MARKER)] + _MARKER + "\n".join(lines) + "\n"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, BaseModel) or field.default in (None, "", (), {}):
        return ""
    return f"`{json.dumps(field.default)}`"


if __name__ == "__main__":
    write_text(PAGE, updated(PAGE.read_text(encoding="utf-8")))
