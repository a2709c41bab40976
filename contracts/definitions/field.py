"""One field of a dataset."""

from typing import Any, Literal

import pydantic

from rowcall.contracts.definitions.model import Model, Text, snake_case

WIDEST_DECIMAL = 38


class Field(Model):
    name: Text = pydantic.Field(min_length=1)
    type: str
    description: Text | None = None
    required: bool = False
    default: Any = None
    queryable: bool = False
    sensitivity: Literal["public", "internal", "restricted"] = "internal"
    declared_column: Text | None = pydantic.Field(default=None, alias="column", min_length=1)
    renamed_from: Text | None = None
    deprecated: bool = False
    values: list[Text] | None = None
    precision: int | None = pydantic.Field(default=None, ge=1, le=WIDEST_DECIMAL)
    scale: int | None = pydantic.Field(default=None, ge=0, le=WIDEST_DECIMAL)
    format: Text | None = None
    pattern: Text | None = None
    minimum: Any = None
    maximum: Any = None
    min_length: int | None = pydantic.Field(default=None, ge=0)
    max_length: int | None = pydantic.Field(default=None, ge=0)
    json_schema: dict[str, Any] | None = pydantic.Field(default=None, alias="schema")

    @property
    def column(self) -> str:
        return self.declared_column or snake_case(self.name)

    @property
    def is_restricted(self) -> bool:
        return self.sensitivity == "restricted"

    @property
    def digits(self) -> tuple[int, int]:
        """A decimal's precision and scale."""
        default_scale = 9 if self.precision is None else 0
        return self.precision or WIDEST_DECIMAL, default_scale if self.scale is None else self.scale
