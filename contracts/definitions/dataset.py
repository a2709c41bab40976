"""A dataset: a typed table with a natural key."""

from collections.abc import Iterator, Sequence
from typing import Literal

import polars as pl
import pydantic

from rowcall.contracts.definitions.adapters import Adapter, CsvFile, Webhook
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.implements import ImplementsEntry
from rowcall.contracts.definitions.model import Model, OneOrMore, Text, snake_case

RESERVED_COLUMNS = ("record_id", "natural_key", "occurred_at", "batch_id", "legal_entity_id")
ENVELOPE_COLUMNS = (*RESERVED_COLUMNS, "contract_id", "record_type", "schema_version")
CREATE, UPDATE, DELETE = "created", "updated", "deleted"


class NaturalKey(Model):
    strategy: Literal["field", "row"] = "field"
    """`field` keys records by `fields`; `row` by file and line, for data with no key."""
    fields: OneOrMore[Text] = pydantic.Field(default_factory=list)
    """The fields that together tell one record from another."""


class Relation(Model):
    fields: OneOrMore[Text] = pydantic.Field(min_length=1)
    """The fields of this dataset that hold the parent's key."""
    dataset: Text
    """The parent dataset's id."""
    version: pydantic.PositiveInt
    """The version of the parent's read contract."""
    references: OneOrMore[Text] | None = None
    """The contract's key fields, in the order of `fields`; by default, in the key's own order."""


class Dataset(Model):
    id: Text = pydantic.Field(alias="contract_id")
    """If given, it must equal the file's name without its suffix."""
    title: Text | None = None
    """Shown in the catalog and as the table's comment."""
    description: Text | None = None
    """What its records are."""
    schema_version: int = pydantic.Field(1, ge=1, lt=2**31)
    """Raise it when you add, widen, rename or remove a field."""
    natural_key: NaturalKey
    """What makes two rows the same record."""
    record_types: list[Text] = pydantic.Field([CREATE, UPDATE, DELETE], min_length=1)
    """The changes that it takes. Each name ends in `created`, `updated` or `deleted`."""
    fields: list[Field] = pydantic.Field(min_length=1)
    """Its typed columns."""
    storage: Literal["table", "records"] = "table"
    """`table` is a typed table; `records` is one shared table of JSON, with no DDL."""
    adapters: list[Adapter] = pydantic.Field(default_factory=list)
    """CSV files to write and webhooks to post to."""
    relations: list[Relation] = pydantic.Field(default_factory=list)
    """Parents that must exist for a record to land."""
    implements: list[ImplementsEntry] = pydantic.Field(default_factory=list)
    """The interfaces that it implements."""

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    @property
    def key_fields(self) -> list[Field]:
        return [field for name in self.natural_key.fields if (field := self.field(name))]

    @property
    def party_fields(self) -> list[Field]:
        """The fields of type `entity`."""
        return [field for field in self.fields if field.is_party]

    @property
    def value_fields(self) -> list[Field]:
        """The other fields, whose values come from the row alone."""
        return [field for field in self.fields if not field.is_party]

    @property
    def stored_fields(self) -> list[Field]:
        return [part for field in self.fields for part in field.stored]

    def identifying(self, party: Field) -> list[Field]:
        """The fields that an `entity` field is `identified_by`."""
        return [field for name in party.identified_by or () if (field := self.field(name))]

    @property
    def currency(self) -> tuple[str, ...]:
        """The currency marks (signs, codes and words) that are listed by every field that has a `currency`."""
        first, *others = [field.currency for field in self.fields if field.currency] or [[]]
        return tuple(mark for mark in first if all(mark.lower() in map(str.lower, marks) for marks in others))

    @property
    def csv_files(self) -> list[CsvFile]:
        return [adapter for adapter in self.adapters if isinstance(adapter, CsvFile)]

    @property
    def webhooks(self) -> list[Webhook]:
        return [adapter for adapter in self.adapters if isinstance(adapter, Webhook)]

    @property
    def envelope_columns(self) -> Sequence[str]:
        """What an adapter's `columns` may name besides the fields."""
        return ENVELOPE_COLUMNS

    @property
    def has_row_key(self) -> bool:
        return self.natural_key.strategy == "row"

    @property
    def has_restricted_key(self) -> bool:
        return any(field.is_restricted for field in self.key_fields)

    def violations(self, values: pl.DataFrame) -> Iterator[tuple[pl.Series, str | None, str]]:
        """Yield (rows, field, message) for each broken whole-record rule. Only a `SchemaDataset` has such rules."""
        return iter(())

    def record_type(self, lifecycle: str) -> str | None:
        """The first of its record types that ends in `lifecycle`: created, updated or deleted."""
        return next((name for name in self.record_types if lifecycle_of(name) == lifecycle), None)

    def stored_column(self, name: str) -> str | None:
        """The stored column for a name in an adapter: a field's name, column or former name, or an envelope field."""
        renamed = [(field.renamed_from, field) for field in self.fields if field.renamed_from]
        former = {spelling: field for old, field in renamed for spelling in (old, snake_case(old))}
        if field := self.field(name) or (former | {field.column: field for field in self.fields}).get(name):
            return field.column
        envelope = snake_case(name)
        if envelope not in self.envelope_columns:
            return None
        return envelope if envelope in RESERVED_COLUMNS else f"_{envelope}"


def lifecycle_of(record_type: str) -> str | None:
    """Which of created, updated and deleted a record type ends in."""
    return next((suffix for suffix in (CREATE, UPDATE, DELETE) if record_type.endswith(suffix)), None)
