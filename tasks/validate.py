"""Validate: each value is converted by its field's type, exactly, and each record gets its key."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import polars as pl

from rowcall.connectors.readers.block import ORIGINAL
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts import limits
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.printing import as_text
from rowcall.contracts.columns.series import joined, patched, repeat, where
from rowcall.contracts.columns.structures import opened, parsed
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.definitions import builtin
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import suggestion
from rowcall.contracts.liquid.conditions import scalar_text
from rowcall.contracts.liquid.filters.clock import CENTURY_ADVICE
from rowcall.contracts.liquid.options import UNREADABLE
from rowcall.contracts.parsing.numbers import SHORTENED_ADVICE, SHORTENED_ID
from rowcall.contracts.types import NUMBERS, conversion
from rowcall.contracts.types.base import RowError
from rowcall.tasks.batch import Batch
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.stage import stage
from rowcall.tasks.transform import Transformed

UNDECLARED_KEY = "undeclared_key"
_UNREADABLE = "has a value that a filter in its template cannot read"
_KEY_FROM_DATA = (
    "The output has a key from the row's own data that the dataset does not declare; `rowcall rejects show` names it."
    " Declare it, or leave it out."
)


@stage("validate")
def validate(rows: Rows, transformed: Transformed, problems: Problems) -> pl.DataFrame:
    """Converts each field to its type, and rejects a row whose value does not fit. A tombstone needs only its key.

    The `entity` fields are left to `find_parties`.
    """
    dataset, record = rows.mapping.dataset, transformed.record
    keys = builtin.output_keys(dataset)
    is_whole = ~transformed.is_tombstone
    _check_keys(rows, record, keys, is_whole, problems)
    columns = {}
    referring = set(rows.mapping.declared.parent_key).union(*(relation.fields for relation in dataset.relations))
    filled = _filled_by_parties(dataset, record)
    for field in dataset.value_fields:
        is_key = field in dataset.key_fields and field.name in keys
        needed = field.model_copy(update={"required": True}) if is_key else field
        only = None if is_key else is_whole
        if field.name in filled:
            only = ~filled[field.name] & (is_whole | is_key)
        values = typed(rows, record, needed, "validate", problems, only)
        is_id = is_key or field.name in referring
        columns[field.column] = _whole_ids(values, record.member(field.name), field, problems) if is_id else values
    records = pl.DataFrame(columns)
    if violations := list(dataset.violations(records)):
        # A value that did not convert is null here, and would be reported again as missing.
        is_typed = is_whole & ~problems.mask()
        for mask, name, message in violations:
            problems.add("validate", "schema_mismatch", f"{message}; correct the value.", mask & is_typed, name)
    return records


def _filled_by_parties(dataset: Dataset, record: Column) -> dict[str, pl.Series]:
    """For each field in an `identified_by`, the rows where the `entity` field lists identifiers, and so fills it."""
    return {
        name: ~parsed(record.member(party.name))[0].member(builtin.IDENTIFIERS).is_kind(Kind.NIL)
        for party in dataset.party_fields
        for name in party.identified_by or ()
    }


def _whole_ids(ids: pl.Series, written: Column, field: Field, problems: Problems) -> pl.Series:
    """Rejects rows whose id a spreadsheet has rounded. Returns the ids with those as null, as each may mean many."""
    is_shortened = (scalar_text(opened(written)).str.contains(SHORTENED_ID) & ids.is_not_null()).fill_null(False)
    problems.add("validate", "rounded_by_spreadsheet", f"`{field.name}` {SHORTENED_ADVICE}.", is_shortened, field.name)
    return where(~is_shortened, ids)


def typed(
    rows: Rows, record: Column, field: Field, stage: str, problems: Problems, only: pl.Series | None
) -> pl.Series:
    """Converts one field to its type. A value that does not fit rejects its row, or with `if_invalid` is left blank.

    Rows outside `only` get null and no error.
    """
    written, mapping = record.member(field.name), rows.mapping
    locale, texts = rows.setting.locale, rows.origin[ORIGINAL]
    if not locale.trusts_dot and mapping.transform and field.type in NUMBERS:
        lineage = mapping.transform.outline.lineage_of(field.name)
        locale, texts = replace(locale, origin=lineage.origin(is_operand=False)), rows.texts(lineage.reads)
    values, row_errors = conversion.convert(written, field, locale, texts)
    if field.name == "date_of_birth" and (stage == "mdm" or mapping.writes_entities):
        row_errors = [*row_errors, _unborn(rows, values)]
    if row_errors and field.name in (mapping.blankable_entity_fields if stage == "mdm" else mapping.blankable_fields):
        is_unreadable = scalar_text(written).str.contains(UNREADABLE, literal=True).fill_null(False)
        row_errors = [RowError(is_unreadable, "unreadable", _UNREADABLE), *row_errors]
        values = where(~reduce(or_, (error.rows for error in row_errors)), values)
        problems = problems.forgiving()
    for mask, code, message in row_errors:
        problems.add(stage, code, f"`{field.name}` " + message + ".", mask if only is None else mask & only, field.name)
    return values if only is None or only.all() else where(only, values)


def _unborn(rows: Rows, dates: pl.Series) -> RowError:
    """Returns the error for dates of birth in the future, most often a two-digit year read in the wrong century."""
    # A day's grace covers time zones.
    is_ahead = (dates > rows.setting.clock.tomorrow).fill_null(False)
    return RowError(is_ahead, "above_maximum", f"is in the future; correct it. {CENTURY_ADVICE}")


def _check_keys(rows: Rows, record: Column, allowed: list[str], is_whole: pl.Series, problems: Problems) -> None:
    """Rejects the rows whose record has a key that the dataset does not declare."""
    written = " ".join(template.source for template in rows.mapping.templates)
    from_data = repeat(False, rows.height, pl.Boolean)
    for key in record.keys():
        if key in allowed:
            continue
        if f'"{key}"' in written or (rows.mapping.transform and key in rows.mapping.transform.outline.keys()):
            message = f"{rows.mapping.dataset.id} has no field `{key}`. {suggestion(key, allowed)}"
            problems.add("validate", UNDECLARED_KEY, message, record.has(key) & is_whole, key)
        else:
            from_data |= record.has(key)
    problems.add("validate", UNDECLARED_KEY, _KEY_FROM_DATA, from_data & is_whole)


def key_text(parts: Sequence[pl.Series]) -> pl.Series:
    """Joins a key's parts with `|`; null if any part is null. With several parts, escapes `|` and `\\` in each."""
    texts = [as_text(part) for part in parts]
    if len(texts) == 1:
        return texts[0]
    escaped = {
        str(index): patched(text, text.str.contains(r"[|\\]"), lambda rows: rows.str.replace_all(r"[|\\]", r"\$0"))
        for index, text in enumerate(texts)
    }
    return pl.DataFrame(escaped).select(pl.concat_str(pl.all(), separator="|")).to_series()


def natural_keys(batch: Batch, rows: Rows, values: pl.DataFrame, problems: Problems) -> pl.Series:
    """Each record's key as text: its key fields, or with `strategy: row` its file and line."""
    mapping, dataset = rows.mapping, rows.mapping.dataset
    if not dataset.has_row_key:
        keys = key_text([values[field.column] for field in dataset.key_fields])
    else:
        # Each further mapping into the dataset makes a record of its own from a line.
        first = next((other.id for other in batch.mappings if other.dataset.id == dataset.id), mapping.id)
        file = batch.revision.file + ("" if mapping.id == first else f"#{mapping.id}")
        place = key_text([repeat(file, rows.height), rows.origin["place"]])
        keys = joined([place, "|" + rows.origin["item"].cast(pl.String)], rows.height)
    return within_limit(keys, "The key", problems).alias(KEY)


def within_limit(keys: pl.Series, label: str, problems: Problems) -> pl.Series:
    """Rejects the rows whose key is too long, and makes those keys null."""
    is_long = (keys.str.len_bytes() > limits.KEY_BYTES).fill_null(False)
    message = f"{label} is longer than {limits.KEY_BYTES:,} bytes; use a shorter one."
    problems.add("validate", "key_too_long", message, is_long)
    return where(~is_long, keys)
