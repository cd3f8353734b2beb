"""What every table of a file that users write has in common."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from prodwheels.targets import BACKENDS


def _backend(name: str) -> str:
    if name not in BACKENDS:
        raise ValueError(f"should be {', '.join(map(repr, BACKENDS[:-1]))} or {BACKENDS[-1]!r}")
    return name


BackendName = Annotated[str, AfterValidator(_backend)]


class Table(BaseModel):
    """A table of a recipe: frozen, with keys spelled with hyphens, and no unknown key allowed."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=lambda name: name.replace("_", "-")
    )
