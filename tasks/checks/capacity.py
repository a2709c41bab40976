"""Rejects the rows that the warehouse cannot hold, so that one of them does not fail the run."""

import polars as pl

from rowcall.connectors.warehouse.capacity import Capacity
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts.mappings.identifiers import identifier_text
from rowcall.tasks.mapped.block import MappedRows


def reject_unstorable(capacity: Capacity, mapped: MappedRows) -> None:
    if capacity.encoding:
        _reject_missing_characters(capacity, mapped)
    dataset = mapped.rows.mapping.dataset
    for index, columns, most_bytes in capacity.size_limits.get(dataset.id, []):
        if fields := [field for field in dataset.fields if field.column in columns]:
            sizes = pl.sum_horizontal(pl.col(field.column).str.len_bytes() for field in fields)
            message = (
                f"`{fields[0].name}` is too long for the warehouse's index {index}, which holds {most_bytes:,} bytes."
                " Shorten it, or drop that index and mark the field `queryable`."
            )
            is_long = mapped.values.select(sizes > most_bytes).to_series()
            mapped.problems.add("upsert", "too_long", message, is_long, fields[0].name)


def _reject_missing_characters(capacity: Capacity, mapped: MappedRows) -> None:
    def reject(name: str, rows: pl.Series) -> None:
        message = (
            f"`{name}` has a character that the database's encoding ({capacity.encoding}) lacks. Replace it in the"
            " template, or use a UTF8 database."
        )
        mapped.problems.add_rows("upsert", "unstorable_character", message, rows, name)

    names = {field.column: field.name for field in mapped.rows.mapping.dataset.fields}
    columns = [*mapped.values, *(column for named in mapped.everyone for column in named.fields)]
    columns += [mapped.keys.alias(KEY)] if mapped.rows.mapping.dataset.has_row_key else []
    for values in (column for column in columns if column.dtype == pl.String):
        reject(names.get(values.name, values.name), capacity.lacks(values).arg_true())
    for identifiers in (named.identifiers for named in mapped.everyone):
        is_unstorable = capacity.lacks(
            identifiers.select(identifier_text().str.replace_all("\0", "", literal=True)).to_series()
        )
        reject("identifiers", identifiers["row"].filter(is_unstorable).unique())
