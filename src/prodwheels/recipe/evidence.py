"""What a feature leaves in a wheel. A switch that was set proves nothing; this does."""

from typing import Self

from pydantic import Field, model_validator

from prodwheels.recipe.base import BackendName, Table


class Evidence(Table):
    """Holds when one binary meets every key given. One rule that holds proves the feature."""

    backend: tuple[BackendName, ...] = Field(
        default=(), description="Only for wheels whose binaries use one of these backends."
    )
    library: str = Field(description="Glob for the binary's file name.")
    needed: tuple[str, ...] = Field(
        default=(), description="Globs; one must match a DT_NEEDED entry."
    )
    text: tuple[str, ...] = Field(
        default=(),
        description="Strings, such as flags or symbol names, that must all be in the file.",
    )
    absent_text: tuple[str, ...] = Field(
        default=(), description="Strings that must not be in the file."
    )
    kernel: tuple[str, ...] = Field(
        default=(), description="Strings that must all be in the GPU code, once decompressed."
    )

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.needed or self.text or self.kernel):
            raise ValueError("evidence needs at least one of: needed, text, kernel")
        return self
