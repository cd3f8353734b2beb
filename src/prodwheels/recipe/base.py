"""What every table of a file that users write has in common."""

from pydantic import BaseModel, ConfigDict


class Table(BaseModel):
    """Frozen, with keys spelled with hyphens, and no unknown key let through."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=lambda name: name.replace("_", "-")
    )
