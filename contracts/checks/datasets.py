"""Finds the mistakes in a dataset's id, fields, key, record types, adapters and relations."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

import polars as pl

from rowcall.contracts import limits
from rowcall.contracts.checks.webhooks import check_webhook
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.definitions.adapters import Adapter, CsvFile, Webhook
from rowcall.contracts.definitions.builtin import BUILT_IN, OWN_TABLES
from rowcall.contracts.definitions.dataset import DELETE, RESERVED_COLUMNS, Dataset, lifecycle_of
from rowcall.contracts.definitions.entities import EntityDataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.errors import suggestion
from rowcall.contracts.parsing import Locale
from rowcall.contracts.parsing.formats import DATE_PARTS, TIME_PARTS, pattern_of
from rowcall.contracts.types import NOT_IN_KEYS, TYPES, conversion

HISTORY = "_history"
ID_CHANGES = (
    "is an entity field, whose id changes with merges and splits. Use a string field that holds the identifier."
)
_LONGEST_ID = limits.NAME_BYTES - len(HISTORY)
_OPTIONS = frozenset().union(*(kind.options for kind in TYPES.values()))
_ENGINE_COLUMNS = ("rowid", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


def check_dataset(dataset: Dataset, other_ids: list[str]) -> Mistakes:
    yield from _check_id(dataset.id, other_ids)
    if len(dataset.stored_fields) > limits.DATASET_FIELDS:
        yield Mistake(
            ("fields",),
            "too_large",
            f"A dataset may have {limits.DATASET_FIELDS:,} fields. An entity field counts as two.",
        )
        return
    seen: set[str] = set()
    for index, field in enumerate(dataset.fields):
        if seen & (names := {f"name {field.name}", f"column {field.column.lower()}"}):
            yield Mistake(("fields", index, "name"), "duplicate_field", "Another field has this name or column.")
        seen |= names
        yield from (mistake.under("fields", index) for mistake in _check_field(field))
    yield from _check_key(dataset)
    yield from _check_parties(dataset)
    yield from _check_record_types(dataset)
    yield from check_adapters(dataset)


def check_adapters(dataset: Dataset) -> Mistakes:
    for index, adapter in enumerate(dataset.adapters):
        yield from (mistake.under("adapters", index) for mistake in _check_adapter(dataset, adapter, index))


def _check_id(name: str, others: list[str]) -> Mistakes:
    taken = {table.lower() for table in (*OWN_TABLES, *BUILT_IN, *others)}
    if not re.fullmatch(r"[^\W_][\w-]*", name) or len(name.encode()) > _LONGEST_ID:
        rule = f"letters, digits, `_` and `-`, at most {_LONGEST_ID} bytes (Postgres cuts longer table names)"
        yield Mistake((), "invalid_id", f"A dataset's id is its file name, and may hold {rule}. Rename the file.")
    elif {name.lower(), re.sub(f"({HISTORY}|_v[0-9]+)$", "", name.lower())} & taken or name.lower().startswith("pg_"):
        yield Mistake((), "reserved_id", f"`{name}` is kept for another table or view. Rename the file.")


def unknown_field(at: tuple[str | int, ...], name: str, names: list[str]) -> Mistake:
    return Mistake(at, "unknown_field", f"There is no field `{name}`. {suggestion(name, names)}")


def is_reserved(column: str) -> bool:
    return column.lower() in (*RESERVED_COLUMNS, *_ENGINE_COLUMNS) or column.startswith("_")


def _check_field(field: Field) -> Mistakes:
    place = ("column",) if field.declared_column else ("name",)
    if is_reserved(field.column):
        message = f"The column `{field.column}` is reserved; drop the field or give it another `column`."
        yield Mistake(place, "reserved_column", message)
    if len(field.column.encode()) > limits.NAME_BYTES or not re.fullmatch(r"\w[\w -]*", field.column):
        rule = f"letters, digits, spaces, `_` and `-`, at most {limits.NAME_BYTES} bytes"
        yield Mistake(place, "invalid_column", f"A column's name may hold {rule}; give the field another `column`.")
    if field.type not in TYPES:
        yield Mistake(("type",), "unknown_type", f"Unknown type `{field.type}`. {suggestion(field.type, TYPES)}")
        return
    mistakes = list(_check_options(field))
    yield from mistakes or _check_values(field)


def _check_options(field: Field) -> Mistakes:
    for option in sorted(field.model_fields_set & _OPTIONS - TYPES[field.type].options):
        key = Field.model_fields[option].alias or option
        yield Mistake((key,), "invalid_option", f"`{key}` does not apply to the type {field.type}; remove it.")
    if field.type == "enum" and not (field.values and all(value and value == value.strip() for value in field.values)):
        yield Mistake(("values",), "invalid_value", "An enum needs `values`, none of them blank or padded.")
    if not all(re.fullmatch(r"[^\d\s.,()+-](?:\D*[^\d\s])?", mark) for mark in field.currency or ()):
        yield Mistake(("currency",), "invalid_value", "Write a sign, code or word with no digits, such as £ or EUR.")
    if field.required and field.if_invalid == "blank":
        message = "A required field cannot land blank. Remove `if_invalid`, or `required`."
        yield Mistake(("if_invalid",), "invalid_option", message)
    if field.is_party and field.default is not None:
        yield Mistake(("default",), "invalid_option", "An entity field has no default; write one in the template.")
    if field.digits[1] > field.digits[0]:
        yield Mistake(("scale",), "invalid_value", "`scale` may not pass `precision`.")
    if field.queryable and field.type == "json":
        message = "A json field cannot be indexed; give the value a field of its own."
        yield Mistake(("queryable",), "invalid_option", message)
    try:
        for form in field.format or ():
            pattern_of(form, TIME_PARTS if field.type == "time" else DATE_PARTS)
        if field.json_schema is not None:
            from rowcall.contracts.schemas.schema_check import check_schema

            check_schema(field.json_schema)
        if field.pattern is not None:
            pl.Series([""]).str.contains(conversion.whole_pattern(field.pattern))
    except ValueError as error:
        message = f"{str(error)[0].upper()}{str(error)[1:].rstrip('.')}."
        yield Mistake(("format" if field.format else "schema",), "invalid_value", message)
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
        for row_error in conversion.convert(Cells.of([field.default]), field, Locale()).row_errors:
            message = row_error.message if isinstance(row_error.message, str) else row_error.message.item()
            yield Mistake(("default",), "invalid_default", f"The default {message}.")


def _check_key(dataset: Dataset) -> Mistakes:
    key = dataset.natural_key
    if dataset.has_row_key == bool(key.fields) or len(set(key.fields)) < len(key.fields):
        choices = "`{strategy: field, fields: [a, b]}`, each field once, or `{strategy: row}` for data with no key"
        yield Mistake(("natural_key", "fields"), "invalid_key", f"Write {choices}.")
    for index, name in enumerate(key.fields):
        at = ("natural_key", "fields", index)
        if (field := dataset.field(name)) is None:
            yield unknown_field(at, name, [field.name for field in dataset.fields])
        elif field.deprecated:
            yield Mistake(at, "invalid_key", "A field of the key cannot be deprecated.")
        elif field.if_invalid == "blank":
            message = "A field of the key cannot land blank. Remove `if_invalid`."
            yield Mistake(("fields", dataset.fields.index(field), "if_invalid"), "invalid_option", message)
        elif field.is_party:
            yield Mistake(at, "invalid_key", f"`{name}` {ID_CHANGES}")
        elif field.type in NOT_IN_KEYS:
            yield Mistake(at, "invalid_key", f"A {field.type} field cannot be part of a key.")


def _check_parties(dataset: Dataset) -> Mistakes:
    if not dataset.value_fields:
        yield Mistake(("fields",), "invalid_value", "A dataset needs a field besides its entity fields.")
    taken: list[str] = []
    for field in dataset.party_fields:
        at = ("fields", dataset.fields.index(field))
        if type(dataset) is not Dataset:
            yield Mistake(
                (*at, "type"), "invalid_option", "A type cannot have an entity field. Use a file in datasets/."
            )
        for name in field.identified_by or ():
            if (holder := dataset.field(name)) is None:
                yield unknown_field((*at, "identified_by"), name, [field.name for field in dataset.fields])
            elif holder.type != "string" or name in taken:
                yield Mistake(
                    (*at, "identified_by"), "invalid_value", f"`{name}` must be a string field, named here once."
                )
            taken.append(name)


def _check_record_types(dataset: Dataset) -> Mistakes:
    for index, name in enumerate(dataset.record_types):
        if lifecycle_of(name) is None:
            message = "A record type ends in created, updated or deleted."
            yield Mistake(("record_types", index), "invalid_value", message)
    if all(lifecycle_of(name) in (None, DELETE) for name in dataset.record_types):
        yield Mistake(("record_types",), "invalid_value", "At least one record type must end in created or updated.")


def _check_path(adapter: CsvFile) -> Mistakes:
    path = PurePosixPath(adapter.path or "fine.csv")
    is_outside = path.is_absolute() or ".." in path.parts
    if is_outside or not path.name or path.name.startswith(".") or path.suffix == ".duckdb":
        yield Mistake(("path",), "invalid_path", "Write the name of a CSV file inside the output folder.")


def _check_adapter(dataset: Dataset, adapter: Adapter, index: int) -> Mistakes:
    yield from check_webhook(adapter) if isinstance(adapter, Webhook) else _check_path(adapter)
    if isinstance(adapter, Webhook) and type(dataset) not in (Dataset, EntityDataset):
        reason = "A type cannot have a webhook, since a pack could then send your records away."
        yield Mistake((), "invalid_option", f"{reason} Use a file in datasets/.")
    namesakes = (other for other in dataset.adapters[:index] if other.name(dataset.id) == adapter.name(dataset.id))
    if any(isinstance(adapter, Webhook) or isinstance(other, Webhook) for other in namesakes):
        yield Mistake(("name",), "duplicate_name", "Another adapter has this name; give each webhook a `name`.")
    headings = adapter.headings
    if headings is not None and (not headings or len(dict(headings)) < len(headings)):
        yield Mistake(("columns",), "invalid_value", "List at least one column, and each heading once.")
    for _, name in headings or ():
        if dataset.stored_column(name) is None:
            names = [*(field.name for field in dataset.fields), *dataset.envelope_columns]
            yield unknown_field(("columns",), name, names)


def check_paths(dataset: Dataset, taken: dict[str, object]) -> Mistakes:
    """Find CSV adapters that write the same file. `taken` collects the files of all datasets so far."""
    for index, adapter in enumerate(dataset.adapters):
        path = PurePosixPath(adapter.name(dataset.id)).as_posix().lower()
        if isinstance(adapter, CsvFile) and adapter.enabled and taken.setdefault(path, adapter) is not adapter:
            message = "Another adapter writes this file; set `path`."
            yield Mistake(("adapters", index, "path"), "duplicate_path", message)


def check_relations(dataset: Dataset, datasets: Mapping[str, Dataset | None]) -> Mistakes:
    """Find relations that name an unknown field or dataset, or form a cycle. This needs no warehouse."""
    names = [field.name for field in dataset.fields]
    for index, relation in enumerate(dataset.relations):
        at = ("relations", index)
        yield from (unknown_field((*at, "fields"), name, names) for name in relation.fields if name not in names)
        for field in (field for field in dataset.party_fields if field.name in relation.fields):
            yield Mistake((*at, "fields"), "invalid_key", f"`{field.name}` {ID_CHANGES}")
        if relation.dataset not in datasets:
            message = f"There is no dataset `{relation.dataset}`. {suggestion(relation.dataset, datasets)}"
            yield Mistake((*at, "dataset"), "unknown_dataset", message)
        elif dataset.id in _ancestors(relation.dataset, datasets):
            message = f"This leads back to `{dataset.id}`, so no record could land first. Remove one relation."
            yield Mistake((*at, "dataset"), "relation_cycle", message)


def _ancestors(name: str, datasets: Mapping[str, Dataset | None]) -> set[str]:
    ancestors, waiting = set[str](), {name}
    while waiting:
        ancestors |= waiting
        children = filter(None, map(datasets.get, waiting))
        waiting = {relation.dataset for child in children for relation in child.relations} - ancestors
    return ancestors
