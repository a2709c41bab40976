"""MDM: who each row is about. Gives the usable identifiers, and the entity fields that came with them."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import polars as pl

from rowcall.contracts import identifiers, limits
from rowcall.contracts.columns.coding import combinations
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import has_nul, placement, where
from rowcall.contracts.columns.structures import parsed
from rowcall.contracts.columns.values import CONTAINERS, Kind
from rowcall.contracts.definitions.builtin import BENEFICIAL_OWNER, IDENTIFICATIONS, IDENTIFIERS, LEGAL_ENTITY, built_in
from rowcall.contracts.identifiers import PARTS, SPELLINGS, identifier_hash
from rowcall.contracts.liquid.conditions import scalar_text
from rowcall.contracts.parsing.numbers import SHORTENED_ADVICE, SHORTENED_ID
from rowcall.tasks.batch import Batch
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.stage import stage
from rowcall.tasks.transform import Transformed, rendered_object
from rowcall.tasks.validate import typed

_INVALID = "mdm_input_invalid"


class Subjects(NamedTuple):
    identifiers: pl.DataFrame
    """In order: each usable identifier's `row`, parts, `hash`, and whether it `is_first` in its row."""
    fields: pl.DataFrame
    """The entity fields that the MDM input carries."""
    mdm_input: Column | None

    def first(self, name: str, height: int) -> pl.Series:
        firsts = self.identifiers.select("row", name, "is_first").filter("is_first")
        return firsts[name].gather(placement(height, firsts["row"]))


@stage("mdm")
def find_subjects(rows: Rows, transformed: Transformed, batch: Batch, problems: Problems) -> Subjects:
    mapping = rows.mapping
    # A tombstone skips this stage, unless its subject is part of its key.
    applies = ~transformed.is_tombstone | (mapping.dataset.id == BENEFICIAL_OWNER)
    lists, fields, mdm_input = [], {}, None
    if mapping.writes_entities:
        lists.append(_listed(transformed.record, IDENTIFICATIONS, applies, problems))
    if mapping.mdm_input:
        mdm_input, failures = rendered_object(mapping.mdm_input, rows)
        problems.add_failures("mdm", "mdm_input_render_failed", where(applies, failures + "."))
        applies &= failures.is_null()
        lists.append(_listed(mdm_input, IDENTIFIERS, applies, problems))
        carried = (field for field in built_in(LEGAL_ENTITY).fields if field.name in mdm_input.keys())
        fields = {field.column: typed(rows, mdm_input, field, "mdm", problems, applies) for field in carried}
    found = lists[0] if len(lists) == 1 else pl.concat(lists).sort("row", maintain_order=True)
    found = usable(found, batch).with_columns(is_first=pl.col("row").ne_missing(pl.col("row").shift()))
    shortened = found["row"].filter(found["id_number"].str.contains(SHORTENED_ID)).unique()
    problems.add_rows("mdm", "rounded_by_spreadsheet", f"An identifier's value {SHORTENED_ADVICE}.", shortened)
    if mapping.writes_entities or mapping.declared.mdm_input_config.required:
        lacks = applies & placement(rows.height, found["row"]).is_null() & ~problems.mask()
        message = "The row has no usable identifier: each is blank, a placeholder such as N/A, or blocked. Supply one"
        advice = "." if mapping.writes_entities else ", or set `required: false` in `mdm_input_config`."
        problems.add("mdm", "mdm_identifier_missing", message + advice, lacks)
    return Subjects(found, pl.DataFrame(fields), mdm_input)


def usable(found: pl.DataFrame, batch: Batch) -> pl.DataFrame:
    tidy = found.with_columns(id_number=identifiers.tidied(found["id_type"], found["id_number"]))
    tidy = tidy.filter(identifiers.is_usable(pl.col("id_number"), batch.settings.identity.blocked))
    return tidy.with_columns(hash=identifier_hash(batch.hash_seed))


def _listed(holder: Column, key: str, applies: pl.Series, problems: Problems) -> pl.DataFrame:
    listing, faults = parsed(holder.member(key))
    shape = f"`{key}` must be an array of objects, each with {', '.join(names[0] for names in SPELLINGS[key])}."
    problems.add("mdm", _INVALID, shape, applies & (faults.is_not_null() | ~listing.is_kind(Kind.ARRAY, Kind.NIL)), key)
    owners, items = listing.elements().spread()
    counts = applies.gather(owners) & ~items.is_kind(Kind.NIL)

    def report(mask: pl.Series, message: str, name: str) -> None:
        nonlocal counts
        if (mask := mask.fill_null(False) & counts).any():
            problems.add_rows("mdm", _INVALID, message, owners.filter(mask).unique(), name)
            counts &= ~mask

    report(~items.is_kind(Kind.OBJECT), shape, key)
    parts = {}
    for part, names in zip(PARTS, SPELLINGS[key], strict=True):
        name = f"{key}[].{names[0]}"
        members = [items.member(each) for each in names if each == names[0] or each in items.keys()]
        few = combinations(members)
        read = _part(few.columns).gather(few.codes) if few else _part(members)
        report(read["is_container"], f"`{name}` must be one value.", name)
        if part != "id_number":
            report(read["is_blank"], f"`{name}` is blank; every identifier needs one, or it can match nothing.", name)
        report(read["is_unfit"], f"`{name}` holds a NUL character or more than {limits.KEY_BYTES:,} bytes.", name)
        parts[part] = read["text"]
    found = pl.DataFrame({"row": owners, **parts})
    return found if counts.all() else found.filter(counts)


def _part(spellings: Sequence[Column]) -> pl.DataFrame:
    """The first of a key's spellings that is not blank, trimmed, and what may be wrong with it."""
    text = reduce(
        lambda one, other: where(one != "", one, other), (scalar_text(each).str.strip_chars() for each in spellings)
    )
    sizes = text.str.len_bytes().fill_null(0)
    return pl.DataFrame(
        {
            "text": text,
            "is_container": reduce(or_, (each.is_kind(*CONTAINERS) for each in spellings)),
            "is_blank": sizes == 0,
            "is_unfit": has_nul(text) | (sizes > limits.KEY_BYTES),
        }
    )
