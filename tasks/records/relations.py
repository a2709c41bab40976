"""Finds and rejects orphans: records whose parent is neither stored and live, nor written by the same batch."""

from collections.abc import Sequence

import polars as pl

from rowcall.connectors.spool import Spool
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import versions
from rowcall.connectors.warehouse.stores.ledger import Ledger
from rowcall.connectors.warehouse.stores.positions import POSITION, outermost
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.contracts.definitions.dataset import DELETE
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.workspace.relations import Reference
from rowcall.tasks.history.stored import with_state
from rowcall.tasks.rows import Problems
from rowcall.tasks.validate import key_text

_MATCH = "% match"


def _matches(rows: pl.DataFrame, fields: Sequence[Field]) -> pl.Series:
    """Joins each row's `fields` into one text to match on. Null if any is blank: such a record refers to nothing."""
    return key_text([rows[field.column] for field in fields]).alias(_MATCH)


def _pairs(reference: Reference) -> tuple[list[Field], list[Field]]:
    """Returns the child's fields and the parent's that they match, sorted in the order of the parent's key fields."""
    order = reference.parent.natural_key.fields
    pairs = sorted(
        zip(reference.fields, reference.parent_fields, strict=True),
        key=lambda pair: order.index(pair[1].name) if pair[1].name in order else 0,
    )
    return [ours for ours, _ in pairs], [theirs for _, theirs in pairs]


def missing_parents(
    ledger: Ledger, reference: Reference, records: dict[str, Spool], removed: pl.DataFrame | None, replaced: list[int]
) -> pl.Series:
    """Finds the parents that the batch refers to but that will not be live.

    `ledger` is the parent's, and `removed` has the keys that the batch removes from it.
    """
    (ours, theirs), store = _pairs(reference), store_of(ledger.warehouse, reference.parent)
    named = (_matches(part.filter(pl.col("_lifecycle") != DELETE), ours) for part in records[reference.child].parts())
    wanted = pl.concat([pl.Series(_MATCH, [], pl.String), *(part.unique() for part in named)]).drop_nulls().unique()
    live = _stored(store, theirs, wanted)
    live = live if removed is None else live.join(removed, on=KEY, how="anti")
    for part in records[store.dataset.id].parts() if store.dataset.id in records else ():
        rows = outermost(with_state(store, ledger, part, replaced), KEY)
        rows = rows.filter((pl.col(POSITION) >= pl.col("_last_position")).fill_null(True))
        landing = rows.select(KEY, _matches(rows, theirs)).filter(rows["_lifecycle"] != DELETE)
        live = pl.concat([live.join(rows, on=KEY, how="anti"), landing])
    return wanted.filter(~wanted.is_in(live[_MATCH].implode()))


def without_later_deleted(warehouse: Warehouse, reference: Reference, children: Spool, missing: pl.Series) -> pl.Series:
    """Leaves out of the `missing` parents those that were deleted only after their children occurred."""
    if missing.is_empty():
        return missing
    (ours, theirs), store = _pairs(reference), store_of(warehouse, reference.parent)
    named = pl.concat(part.select(_matches(part, ours), "occurred_at") for part in children.parts())
    first = named.filter(pl.col(_MATCH).is_in(missing.implode())).group_by(_MATCH).min()
    ended = warehouse.frames(versions.endings(store, [field.column for field in theirs]))
    later = (
        rows.select(_matches(rows, theirs), "ended_at")
        .join(first, on=_MATCH)
        .filter(pl.col("ended_at") > pl.col("occurred_at"))
        for rows in ended
    )
    return missing.filter(~missing.is_in(pl.concat([missing.clear(), *(rows[_MATCH] for rows in later)]).implode()))


def _stored(store: RecordStore, fields: list[Field], wanted: pl.Series) -> pl.DataFrame:
    if fields == store.dataset.key_fields:
        return store.matching([KEY], wanted.alias(KEY)).with_columns(pl.col(KEY).alias(_MATCH))
    columns = [KEY, *(field.column for field in fields)]
    parts = (rows.select(KEY, _matches(rows, fields)) for rows in store.scan(columns))
    none = pl.DataFrame(schema={KEY: pl.String, _MATCH: pl.String})
    return pl.concat([none, *(part.filter(pl.col(_MATCH).is_in(wanted.implode())) for part in parts)])


def reject_orphans(
    reference: Reference, missing: pl.Series, values: pl.DataFrame, is_whole: pl.Series, problems: Problems
) -> None:
    names = ", ".join(f"`{field.name}`" for field in reference.fields)
    message = f"{reference.parent.id} has no record that matches {names}. Load that record, then replay this row."
    is_orphan = _matches(values, _pairs(reference)[0]).is_in(missing.implode()).fill_null(False) & is_whole
    problems.add("validate", "relation_not_found", message, is_orphan, reference.fields[0].name)
