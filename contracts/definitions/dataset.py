"""A dataset: a typed table with a natural key."""

from collections.abc import Iterator
from typing import Literal

import polars as pl
import pydantic

from rowcall.contracts.definitions.adapters import Adapter, CsvFile, Webhook
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import Model, OneOrMore, Text, snake_case
from rowcall.contracts.definitions.relation import Relation
from rowcall.contracts.interfaces.claim import Claim

RESERVED_COLUMNS = ("record_id", "natural_key", "occurred_at", "batch_id", "legal_entity_id")
ENVELOPE_COLUMNS = (*RESERVED_COLUMNS, "contract_id", "record_type", "schema_version")
CREATE, UPDATE, DELETE = "created", "updated", "deleted"


class NaturalKey(Model):
    strategy: Literal["field", "row"] = "field"
    fields: OneOrMore[Text] = pydantic.Field(default_factory=list)


class Dataset(Model):
    id: Text = pydantic.Field(alias="contract_id")
    title: Text | None = None
    description: Text | None = None
    schema_version: int = pydantic.Field(1, ge=1, lt=2**31)
    natural_key: NaturalKey
    record_types: list[Text] = pydantic.Field([CREATE, UPDATE, DELETE], min_length=1)
    fields: list[Field] = pydantic.Field(min_length=1)
    storage: Literal["table", "records"] = "table"
    adapters: list[Adapter] = pydantic.Field(default_factory=list)
    relations: list[Relation] = pydantic.Field(default_factory=list)
    implements: list[Claim] = pydantic.Field(default_factory=list)

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    @property
    def key_fields(self) -> list[Field]:
        return [field for name in self.natural_key.fields if (field := self.field(name))]

    @property
    def csv_files(self) -> list[CsvFile]:
        return [each for each in self.adapters if isinstance(each, CsvFile)]

    @property
    def webhooks(self) -> list[Webhook]:
        return [each for each in self.adapters if isinstance(each, Webhook)]

    @property
    def has_row_key(self) -> bool:
        return self.natural_key.strategy == "row"

    @property
    def has_restricted_key(self) -> bool:
        return any(field.is_restricted for field in self.key_fields)

    def breaches(self, values: pl.DataFrame) -> Iterator[tuple[pl.Series, str | None, str]]:
        """The rows, field and message of each broken rule beyond the fields' own. Only a type's schema has any."""
        return iter(())

    def record_type(self, lifecycle: str) -> str | None:
        return next((name for name in self.record_types if class_of(name) == lifecycle), None)

    def stored_column(self, name: str) -> str | None:
        """The column that an adapter means by a field's name, column or former name, or by an envelope field."""
        former = {
            spelling: each for each in self.fields if (old := each.renamed_from) for spelling in (old, snake_case(old))
        }
        if field := self.field(name) or (former | {each.column: each for each in self.fields}).get(name):
            return field.column
        envelope = snake_case(name)
        if envelope not in ENVELOPE_COLUMNS:
            return None
        return envelope if envelope in RESERVED_COLUMNS else f"_{envelope}"


def class_of(record_type: str) -> str | None:
    return next((suffix for suffix in (CREATE, UPDATE, DELETE) if record_type.endswith(suffix)), None)
