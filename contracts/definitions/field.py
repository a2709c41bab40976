"""One field of a dataset."""

from typing import Annotated, Any, Literal

import pydantic

from rowcall.contracts import limits
from rowcall.contracts.definitions.model import Model, OneOrMore, Text, snake_case
from rowcall.contracts.digests import digest

WIDEST_DECIMAL = 38
PARTY_PREFIX = "_party_"
IfInvalid = Literal["reject", "blank"]
# A single format is written as text, not as a list, since datasets' stored digests are made from it.
_Formats = Annotated[
    OneOrMore[Text],
    pydantic.Field(min_length=1),
    pydantic.PlainSerializer(lambda formats: formats if formats[1:] else formats[0]),
]


class Field(Model):
    name: Text = pydantic.Field(min_length=1)
    """The name that mappings write."""
    type: str
    """What a value is converted to. One that does not fit rejects its row, unless `if_invalid` says otherwise."""
    description: Text | None = None
    """Shown in the catalog and as the column's comment."""
    required: bool = False
    """Reject a row where it is blank and has no default."""
    default: Any = None
    """Takes the place of a blank value."""
    if_invalid: IfInvalid = "reject"
    """With `blank`, a value that does not fit lands blank with a warning, and its row is not rejected."""
    queryable: bool = False
    """Index it, on Postgres."""
    sensitivity: Literal["public", "internal", "restricted"] = "internal"
    """`restricted` values stay in the warehouse, unless an adapter names the field."""
    declared_column: Text | None = pydantic.Field(default=None, alias="column", min_length=1)
    """The column's name; by default, the field's name in snake_case."""
    renamed_from: Text | None = None
    """Its former name, so that the stored values follow."""
    deprecated: bool = False
    """Leave it out of new read contracts, so that a later version may remove it."""
    values: list[Text] | None = None
    """For an enum: the values that it takes."""
    precision: int | None = pydantic.Field(default=None, ge=1, le=WIDEST_DECIMAL)
    """For a decimal: how many digits in all; by default 38."""
    scale: int | None = pydantic.Field(default=None, ge=0, le=WIDEST_DECIMAL)
    """For a decimal: digits after the point; by default 9, or 0 if `precision` is given."""
    currency: OneOrMore[Text] | None = None
    """For a number: the sign, code or word that amounts may carry, such as £ or EUR, or a list. Others are rejected."""
    leading_zeros: Literal["drop", "reject"] = "drop"
    """For an int, long or decimal: `drop` reads 007 as 7; `reject` takes it for a code, and rejects its row."""
    format: _Formats | None = None
    """For a date, time or timestamp: how it is spelled, such as `{M}/{D}/{YYYY}`, or a list of spellings."""
    pattern: Text | None = None
    """For text: a regular expression. It must match the whole value, unless it has `^` or `$`."""
    minimum: Any = None
    """For a number, date or time: the lowest value."""
    maximum: Any = None
    """For a number, date or time: the highest value."""
    min_length: int | None = pydantic.Field(default=None, ge=0)
    """For text: the fewest characters."""
    max_length: int | None = pydantic.Field(default=None, ge=0)
    """For text: the most characters."""
    json_schema: dict[str, Any] | None = pydantic.Field(default=None, alias="schema")
    """For json: the JSON Schema that a value must meet."""
    identified_by: list[Text] | None = pydantic.Field(default=None, min_length=3, max_length=3)
    """For an entity: the three string fields that hold its identifier's uri, type and value, as a key may need."""

    @property
    def column(self) -> str:
        return self.declared_column or snake_case(self.name)

    @property
    def is_restricted(self) -> bool:
        return self.sensitivity == "restricted"

    @property
    def is_party(self) -> bool:
        """Whether it names another party, as the type `entity` does."""
        return self.type == "entity"

    @property
    def is_never_null(self) -> bool:
        """Whether every stored record has a value. Even a required `entity` field is blank once its party is erased."""
        return self.required and not self.is_party

    @property
    def primary_column(self) -> str:
        """For an entity: the hidden column with the party's primary id, by which it follows merges and splits."""
        name = PARTY_PREFIX + self.column
        return name if len(name.encode()) <= limits.NAME_BYTES else PARTY_PREFIX + digest(self.column)[-16:]

    @property
    def stored(self) -> list["Field"]:
        """The fields that it is stored as: itself, and for an entity its `primary_column`."""
        if not self.is_party:
            return [self]
        return [
            self,
            Field.model_validate({"name": self.primary_column, "column": self.primary_column, "type": "long"}),
        ]

    @property
    def digits(self) -> tuple[int, int]:
        """A decimal's precision and scale."""
        default_scale = 9 if self.precision is None else 0
        return self.precision or WIDEST_DECIMAL, default_scale if self.scale is None else self.scale
