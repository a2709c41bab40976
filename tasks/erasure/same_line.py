"""What other mappings made of a subject's lines: the stored side of `Traces.goes_along`. A line is its `_order`."""

from collections.abc import Iterator

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.schema.tables import BATCHES, ENTITY_RECORDS, OUTCOMES, POSITIONS
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.loading import Definitions
from rowcall.tasks.batch import PLACES, revision_of
from rowcall.tasks.erasure.subjects import Subject, versions_of


def stored_lines(subject: Subject, definitions: Definitions, is_entity: bool) -> Iterator[pl.Series]:
    """The lines that made its versions, and those that last repeated them. One element does not claim its line."""
    nested = [name for name, each in definitions.mappings.items() if each.declared.for_each]
    is_whole = ~pl.col("_mapping").is_in(nested)
    for name, records in subject.datasets.items():
        positions, written = Positions(subject.warehouse, name), records.versions.filter(is_whole)
        keys = records.keys.filter(records.keys.is_in(written[KEY].implode()))
        yield from (each["_order"] for each in (written, positions.repeats.advanced(written), positions.of(keys)))
    if is_entity:
        columns, leads = ENTITY_RECORDS.c, subject.identifiers()["lead"].drop_nulls()
        query = sa.select(columns["_order"], columns["_mapping"])
        written = subject.warehouse.matching(query, columns["_subject"], leads).filter(is_whole)
        yield from (each["_order"] for each in (written, Repeats(subject.warehouse, LEGAL_ENTITY).advanced(written)))


def add_records(subject: Subject, lines: pl.Series) -> None:
    """Their keys get no mark, since other people's lines may bring them again."""
    # A snapshot's removals all share place 0, which is no line.
    lines = lines.filter(lines % PLACES > 0).unique().alias("_order")
    for dataset in registry.registered(subject.warehouse).values():
        store = store_of(subject.warehouse, dataset)
        if (versions := _judged(store, lines))["is_own"].any():
            newest = versions.unique(KEY, keep="last", maintain_order=True)
            subject.add(store, newest.filter("is_own")[KEY], versions.filter("is_own").drop("is_own"))


def _judged(store: RecordStore, lines: pl.Series) -> pl.DataFrame:
    """Every version of the keys that the lines touched, oldest first, with `is_own`."""
    positions = Positions(store.warehouse, store.dataset.id)
    touched = [store.matching([KEY], lines, table)[KEY] for table in (store.live, store.past)]
    moved = sa.select(POSITIONS.c[KEY]).where(POSITIONS.c.scope == positions.scope)
    touched.append(store.warehouse.matching(moved, POSITIONS.c["_order"], lines)[KEY])
    versions = versions_of(store, pl.concat(touched).unique())
    reached = positions.of_live(versions.filter("is_live").select(KEY, "occurred_at", "_order"))
    is_made, is_child = pl.col("_order").is_in(lines.implode()), pl.col("_parent").is_not_null()
    # A record that another line has brought since is that line's too.
    is_last = pl.col(KEY).is_in(reached.filter(is_made)[KEY].implode())
    is_on_line = pl.when("is_live").then(is_last & (is_made | is_child)).otherwise(is_made)
    # One that others share, such as a product, stays: so does any that another line wrote, or may have been stale for.
    is_version, revision = pl.col("_digest").is_not_null(), revision_of(pl.col("_order"))
    is_sole = (~is_version | (is_on_line & ~revision.is_in(_with_stale_rows(store)))).all().over(KEY)
    # A tombstone goes with the version that it ended.
    is_own = pl.when(is_version).then(is_on_line & (is_child | (is_sole & pl.col("_subject").is_null())))
    return versions.sort("is_live", "occurred_at", "_order").with_columns(
        is_own=is_own.forward_fill().over(KEY).fill_null(False)
    )


def _with_stale_rows(store: RecordStore) -> list[int]:
    is_stale = (OUTCOMES.c.batch_id == BATCHES.c.batch_id, OUTCOMES.c.dataset == store.dataset.id, OUTCOMES.c.stale > 0)
    return store.warehouse.frame(sa.select(BATCHES.c.revision).where(*is_stale)).to_series().to_list()
