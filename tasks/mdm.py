"""MDM (master data management): reads the identifiers and entity fields of the subject that each row is about."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import polars as pl

from rowcall.contracts import limits
from rowcall.contracts.columns.coding import combinations
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.combining import choose
from rowcall.contracts.columns.series import has_nul, is_blank, placement, repeat, where
from rowcall.contracts.columns.structures import Objects, parsed
from rowcall.contracts.columns.values import CONTAINERS, Kind
from rowcall.contracts.definitions.builtin import (
    IDENTIFICATIONS,
    IDENTIFIERS,
    LEGAL_ENTITY,
    built_in,
    is_keyed_by_subject,
)
from rowcall.contracts.liquid.conditions import scalar_text
from rowcall.contracts.mappings import identifiers
from rowcall.contracts.mappings.identifiers import COUNTRY, PARTS, SPELLINGS, identifier_hash
from rowcall.contracts.mappings.mdm_input import keys_for
from rowcall.contracts.parsing.numbers import SHORTENED_ADVICE, SHORTENED_ID
from rowcall.tasks.batch import Batch
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.stage import stage
from rowcall.tasks.transform import Transformed, rendered_object
from rowcall.tasks.validate import typed

_INVALID = "mdm_input_invalid"


class Subjects(NamedTuple):
    """Whom the rows of one block are about."""

    identifiers: pl.DataFrame
    """The usable identifiers in row order: `row`, parts, value `as_written`, `hash`, and whether it `is_first`."""
    fields: pl.DataFrame
    """The entity fields that the MDM input carries."""
    mdm_input: Column | None

    def first(self, name: str, height: int) -> pl.Series:
        """The column `name` of each row's first identifier, or null for a row that has none."""
        firsts = self.identifiers.select("row", name, "is_first").filter("is_first")
        return firsts[name].gather(placement(height, firsts["row"]))


@stage("mdm")
def find_subjects(rows: Rows, transformed: Transformed, batch: Batch, problems: Problems) -> Subjects:
    """Renders the MDM input and reads its identifiers. Rejects a row if one is bad, or a required one is missing."""
    mapping = rows.mapping
    # A tombstone skips this stage, unless its subject is part of its key.
    applies = ~transformed.is_tombstone | is_keyed_by_subject(mapping.dataset)
    lists, fields, mdm_input = [], pl.DataFrame(), None
    if mapping.writes_entities:
        lists.append(_read_identifiers(transformed.record, IDENTIFICATIONS, applies, problems))
    if mapping.mdm_input:
        mdm_input, failures = rendered_object(mapping.mdm_input, rows)
        problems.add_failures("mdm", "mdm_input_render_failed", where(applies, failures + "."))
        applies &= failures.is_null()
        lists.append(_read_identifiers(mdm_input, IDENTIFIERS, applies, problems))
        fields = _read_fields(rows, mdm_input, applies, problems)
    listed = _in_row_order(lists, batch, problems)
    if mapping.writes_entities or mapping.declared.mdm_input_config.required:
        lacks = applies & placement(rows.height, listed["row"]).is_null() & ~problems.mask()
        message = "The row has no usable identifier: each is blank, a placeholder such as N/A, or blocked. Supply one"
        advice = "." if mapping.writes_entities else ", or set `required: false` in `mdm_input_config`."
        problems.add("mdm", "mdm_identifier_missing", message + advice, lacks)
    return Subjects(listed, fields, mdm_input)


def read_input(rows: Rows, mdm_input: Column, applies: pl.Series, batch: Batch, problems: Problems) -> Subjects:
    """Reads one MDM input that is not the row's own, such as that of an `entity` field. None of it is required."""
    listed = _in_row_order([_read_identifiers(mdm_input, IDENTIFIERS, applies, problems)], batch, problems)
    return Subjects(listed, _read_fields(rows, mdm_input, applies, problems), mdm_input)


def _read_fields(rows: Rows, mdm_input: Column, applies: pl.Series, problems: Problems) -> pl.DataFrame:
    """Converts the entity fields that an MDM input carries."""
    fields = {}
    for field in built_in(LEGAL_ENTITY).fields:
        if spellings := [mdm_input.member(key) for key in keys_for(field.name) if key in mdm_input.keys()]:
            written = reduce(lambda one, other: choose(is_blank(one.text), other, one), spellings)
            holder = Objects.of(rows.height, {field.name: written})
            fields[field.column] = typed(rows, holder, field, "mdm", problems, applies)
    return pl.DataFrame(fields)


def _in_row_order(lists: Sequence[pl.DataFrame], batch: Batch, problems: Problems) -> pl.DataFrame:
    """Joins lists of identifiers, keeps the usable ones, and marks each row's first."""
    listed = lists[0] if len(lists) == 1 else pl.concat(lists).sort("row", maintain_order=True)
    listed = usable(listed, batch).with_columns(is_first=pl.col("row").ne_missing(pl.col("row").shift()))
    shortened = listed["row"].filter(listed["id_number"].str.contains(SHORTENED_ID)).unique()
    problems.add_rows("mdm", "rounded_by_spreadsheet", f"An identifier's value {SHORTENED_ADVICE}.", shortened)
    return listed


def usable(listed: pl.DataFrame, batch: Batch) -> pl.DataFrame:
    """Tidies and hashes identifiers, and drops those that are blank, placeholders or blocked."""
    as_written = identifiers.with_emails_lowered(listed["id_type"], listed["id_number"])
    tidy = listed.with_columns(id_number=identifiers.normalized(as_written), as_written=as_written)
    tidy = tidy.filter(identifiers.is_usable(pl.col("id_number"), batch.settings.identity.blocked))
    return tidy.with_columns(hash=identifier_hash(batch.hash_seed))


def _read_identifiers(holder: Column, key: str, applies: pl.Series, problems: Problems) -> pl.DataFrame:
    """Reads the identifiers in the array under `key` as `row` and their parts. A malformed one rejects its row."""
    listing, errors = parsed(holder.member(key))
    expected = f"`{key}` must be an array of objects, each with {', '.join(names[0] for names in SPELLINGS[key])}."
    is_no_array = errors.is_not_null() | ~listing.is_kind(Kind.ARRAY, Kind.NIL)
    problems.add("mdm", _INVALID, expected, applies & is_no_array, key)
    owners, items = listing.elements().spread()
    is_valid = applies.gather(owners) & ~items.is_kind(Kind.NIL)

    def reject(mask: pl.Series, message: str, name: str) -> None:
        nonlocal is_valid
        if (mask := mask.fill_null(False) & is_valid).any():
            problems.add_rows("mdm", _INVALID, message, owners.filter(mask).unique(), name)
            is_valid &= ~mask

    reject(~items.is_kind(Kind.OBJECT), expected, key)
    parts = {COUNTRY: repeat(None, items.height)}
    spellings = dict(zip(PARTS, SPELLINGS[key], strict=True)) | (
        {COUNTRY: (COUNTRY,)} if COUNTRY in items.keys() else {}
    )
    for part, names in spellings.items():
        name = f"{key}[].{names[0]}"
        members = [items.member(alias) for alias in names if alias == names[0] or alias in items.keys()]
        distinct = combinations(members)
        read = _read_part(distinct.columns).gather(distinct.codes) if distinct else _read_part(members)
        reject(read["is_container"], f"`{name}` must be one value.", name)
        if part in ("uri", "id_type"):
            reject(read["is_blank"], f"`{name}` is blank; every identifier needs one, or it can match nothing.", name)
        reject(read["is_unfit"], f"`{name}` holds a NUL character or more than {limits.KEY_BYTES:,} bytes.", name)
        parts[part] = identifiers.tidied_countries(read["text"]) if part == COUNTRY else read["text"]
    listed = pl.DataFrame({"row": owners, **parts})
    return listed if is_valid.all() else listed.filter(is_valid)


def _read_part(spellings: Sequence[Column]) -> pl.DataFrame:
    """Reads an identifier's uri, type or value as trimmed `text` from the first non-blank column, and flags errors."""
    texts = (scalar_text(column).str.strip_chars() for column in spellings)
    text = reduce(lambda one, other: where(one != "", one, other), texts)
    sizes = text.str.len_bytes().fill_null(0)
    return pl.DataFrame(
        {
            "text": text,
            "is_container": reduce(or_, (column.is_kind(*CONTAINERS) for column in spellings)),
            "is_blank": sizes == 0,
            "is_unfit": has_nul(text) | (sizes > limits.KEY_BYTES),
        }
    )
