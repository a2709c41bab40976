"""What a dataset must get right beyond the shape of its file."""

import re
from pathlib import PurePosixPath

import polars as pl

from rowcall.contracts import limits
from rowcall.contracts.checks.webhooks import check_webhook
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.definitions.adapters import Adapter, CsvFile, Webhook
from rowcall.contracts.definitions.builtin import BUILT_IN, OWN_TABLES
from rowcall.contracts.definitions.dataset import (
    CREATE,
    ENVELOPE_COLUMNS,
    RESERVED_COLUMNS,
    UPDATE,
    Dataset,
    class_of,
)
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.errors import suggestion
from rowcall.contracts.parsing import Spelling
from rowcall.contracts.parsing.formats import DATE_PARTS, TIME_PARTS, pattern_of
from rowcall.contracts.types import TYPES, conversion

HISTORY = "_history"
_LONGEST_ID = limits.NAME_BYTES - len(HISTORY)
_OPTIONS = frozenset().union(*(kind.options for kind in TYPES.values()))
_ENGINE_COLUMNS = ("rowid", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


def check_dataset(dataset: Dataset, other_ids: list[str]) -> Mistakes:
    yield from _check_id(dataset.id, other_ids)
    if len(dataset.fields) > limits.DATASET_FIELDS:
        yield Mistake(("fields",), "too_large", f"A dataset may have {limits.DATASET_FIELDS:,} fields.")
        return
    seen: set[str] = set()
    for index, field in enumerate(dataset.fields):
        if seen & (names := {f"name {field.name}", f"column {field.column.lower()}"}):
            yield Mistake(("fields", index, "name"), "duplicate_field", "Another field has this name or column.")
        seen |= names
        yield from (each.under("fields", index) for each in _check_field(field))
    yield from _check_key(dataset)
    yield from _check_record_types(dataset)
    for index, adapter in enumerate(dataset.adapters):
        yield from _check_adapter(dataset, adapter, ("adapters", index))


def _check_id(name: str, others: list[str]) -> Mistakes:
    taken = {each.lower() for each in (*OWN_TABLES, *BUILT_IN, *others)}
    if not re.fullmatch(r"[^\W_][\w-]*", name) or len(name.encode()) > _LONGEST_ID:
        rule = f"letters, digits, `_` and `-`, at most {_LONGEST_ID} bytes (Postgres cuts longer table names)"
        yield Mistake((), "invalid_id", f"A dataset's id is its file name, and may hold {rule}. Rename the file.")
    elif {name.lower(), re.sub(f"({HISTORY}|_v[0-9]+)$", "", name.lower())} & taken or name.lower().startswith("pg_"):
        yield Mistake((), "reserved_id", f"`{name}` is kept for another table or view. Rename the file.")


def is_reserved(column: str) -> bool:
    return column.lower() in (*RESERVED_COLUMNS, *_ENGINE_COLUMNS) or column.startswith("_")


def _check_field(field: Field) -> Mistakes:
    place = ("column",) if field.declared_column else ("name",)
    if is_reserved(field.column):
        yield Mistake(
            place,
            "reserved_column",
            f"The column `{field.column}` is reserved; drop the field or give it another `column`.",
        )
    if len(field.column.encode()) > limits.NAME_BYTES or not re.fullmatch(r"\w[\w -]*", field.column):
        rule = f"letters, digits, spaces, `_` and `-`, at most {limits.NAME_BYTES} bytes"
        yield Mistake(place, "invalid_column", f"A column's name may hold {rule}; give the field another `column`.")
    if field.type not in TYPES:
        yield Mistake(("type",), "unknown_type", f"Unknown type `{field.type}`. {suggestion(field.type, TYPES)}")
        return
    findings = list(_check_options(field))
    yield from findings or _check_values(field)


def _check_options(field: Field) -> Mistakes:
    for option in sorted(field.model_fields_set & _OPTIONS - TYPES[field.type].options):
        key = Field.model_fields[option].alias or option
        yield Mistake((key,), "invalid_option", f"`{key}` does not apply to the type {field.type}; remove it.")
    if field.type == "enum" and not (field.values and all(value and value == value.strip() for value in field.values)):
        yield Mistake(("values",), "invalid_value", "An enum needs `values`, none of them blank or padded.")
    if not all(re.fullmatch(r"[^\d\s.,()+-](?:\D*[^\d\s])?", mark) for mark in field.currency or ()):
        yield Mistake(("currency",), "invalid_value", "Write a sign, code or word with no digits, such as £ or EUR.")
    if field.digits[1] > field.digits[0]:
        yield Mistake(("scale",), "invalid_value", "`scale` may not pass `precision`.")
    if field.queryable and field.type == "json":
        yield Mistake(
            ("queryable",), "invalid_option", "A json field cannot be indexed; give the value a field of its own."
        )
    try:
        for form in field.format or ():
            pattern_of(form, TIME_PARTS if field.type == "time" else DATE_PARTS)
        if field.json_schema is not None:
            from rowcall.contracts.schemas.soundness import check_schema

            check_schema(field.json_schema)
        if field.pattern is not None:
            pl.Series([""]).str.contains(conversion.whole_pattern(field.pattern))
    except ValueError as error:
        yield Mistake(
            ("format" if field.format else "schema",),
            "invalid_value",
            f"{str(error)[0].upper()}{str(error)[1:].rstrip('.')}.",
        )
    except pl.exceptions.ComputeError:
        yield Mistake(("pattern",), "invalid_value", "This is not a regular expression (look-around is not supported).")


def _check_values(field: Field) -> Mistakes:
    bounds = {}
    for key in ("minimum", "maximum"):
        if (bound := getattr(field, key)) is not None:
            bounds[key] = conversion.literal(bound, field).values.item()
            if bounds[key] is None:
                yield Mistake((key,), "invalid_value", f"`{key}` must fit the field: {TYPES[field.type].expected}.")
                return
    if len(bounds) == 2 and bounds["minimum"] > bounds["maximum"]:
        yield Mistake(("minimum",), "invalid_value", "`minimum` may not pass `maximum`.")
    elif field.default is not None:
        for misfit in conversion.convert(Cells.of([field.default]), field, Spelling()).row_errors:
            message = misfit.message if isinstance(misfit.message, str) else misfit.message.item()
            yield Mistake(("default",), "invalid_default", f"The default {message}.")


def _check_key(dataset: Dataset) -> Mistakes:
    key = dataset.natural_key
    if dataset.has_row_key == bool(key.fields) or len(set(key.fields)) < len(key.fields):
        advice = (
            "Write `{strategy: field, fields: [a, b]}`, each field once, or `{strategy: row}` for data with no key."
        )
        yield Mistake(("natural_key", "fields"), "invalid_key", advice)
    for index, name in enumerate(key.fields):
        if (field := dataset.field(name)) is None:
            close = suggestion(name, (field.name for field in dataset.fields))
            yield Mistake(("natural_key", "fields", index), "unknown_field", f"There is no field `{name}`. {close}")
        elif field.deprecated:
            yield Mistake(("natural_key", "fields", index), "invalid_key", "A field of the key cannot be deprecated.")
        elif field.type in ("json", "double"):
            yield Mistake(
                ("natural_key", "fields", index), "invalid_key", f"A {field.type} field cannot be part of a key."
            )


def _check_record_types(dataset: Dataset) -> Mistakes:
    for index, name in enumerate(dataset.record_types):
        if class_of(name) is None:
            yield Mistake(
                ("record_types", index), "invalid_value", "A record type ends in created, updated or deleted."
            )
    if not (dataset.record_type(CREATE) or dataset.record_type(UPDATE)):
        yield Mistake(("record_types",), "invalid_value", "At least one record type must end in created or updated.")


def _check_path(adapter: CsvFile) -> Mistakes:
    path = PurePosixPath(adapter.path or "fine.csv")
    if (
        path.is_absolute()
        or ".." in path.parts
        or not path.name
        or path.name.startswith(".")
        or path.suffix == ".duckdb"
    ):
        yield Mistake(("path",), "invalid_path", "Write the name of a CSV file inside the output folder.")


def _check_adapter(dataset: Dataset, adapter: Adapter, at: tuple[str, int]) -> Mistakes:
    own = check_webhook(adapter) if isinstance(adapter, Webhook) else _check_path(adapter)
    yield from (each.under(*at) for each in own)
    if isinstance(adapter, Webhook) and type(dataset) is not Dataset:
        message = (
            "A type cannot have a webhook, since a pack could then send your records away. Use a file in datasets/."
        )
        yield Mistake(at, "invalid_option", message)
    namesakes = (each for each in dataset.adapters[: at[1]] if each.name(dataset.id) == adapter.name(dataset.id))
    if any(isinstance(adapter, Webhook) or isinstance(each, Webhook) for each in namesakes):
        yield Mistake((*at, "name"), "duplicate_name", "Another adapter has this name; give each webhook a `name`.")
    headings = adapter.headings
    if headings is not None and (not headings or len(dict(headings)) < len(headings)):
        yield Mistake((*at, "columns"), "invalid_value", "List at least one column, and each heading once.")
    for _, name in headings or ():
        if dataset.stored_column(name) is None:
            close = suggestion(name, (*(field.name for field in dataset.fields), *ENVELOPE_COLUMNS))
            yield Mistake((*at, "columns"), "unknown_field", f"There is no field `{name}`. {close}")


def check_paths(dataset: Dataset, taken: dict[str, object]) -> Mistakes:
    """`taken` collects the files of all datasets' adapters."""
    for index, adapter in enumerate(dataset.adapters):
        path = PurePosixPath(adapter.name(dataset.id)).as_posix().lower()
        if isinstance(adapter, CsvFile) and adapter.enabled and taken.setdefault(path, adapter) is not adapter:
            yield Mistake(
                ("adapters", index, "path"), "duplicate_path", "Another adapter writes this file; set `path`."
            )
