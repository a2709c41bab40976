"""The step of the upgrade to format 2 that makes the ledger.

Format 1 knew the row that began each version, each key's last row, and each link's first. Those become entries, and
their files are marked as partly known, until a backfill reads them again.
"""

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.sqltypes import TIMESTAMP
from rowcall.connectors.warehouse.stores import batch_log, entity_records, identifier_graph, registry, versions
from rowcall.connectors.warehouse.stores.ledger import PARENTS, ROWS, SPARED, Ledger, ledger_of
from rowcall.connectors.warehouse.stores.ledger_pages import as_entries, key_hash
from rowcall.connectors.warehouse.stores.metadata import HASH_SALT
from rowcall.connectors.warehouse.stores.positions import PLACES, POSITION, TIME, outermost, step
from rowcall.connectors.warehouse.stores.records import KEY, VERSION_ID, RecordStore, store_of
from rowcall.connectors.warehouse.stores.rejection_log import IS_DELIVERY
from rowcall.connectors.warehouse.tables import (
    BATCHES,
    CHANGE,
    CHANGES,
    CONTENT,
    ENTITIES,
    ENTITY_RECORDS,
    IDENTIFIERS,
    LEDGER,
    LEDGER_PARTS,
    LINKS,
    META,
    OUTCOMES,
    REJECTIONS,
    REVISIONS,
    SCHEMA,
    SHELVED_DESCRIPTIONS,
    SHELVED_LINKS,
)
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.dataset import DELETE
from rowcall.contracts.mappings.identifiers import hash_seed
from rowcall.contracts.outcomes import DISCARDED, OPEN

_OLD = sa.MetaData(schema=SCHEMA)
# Each key's position where it was past that of its version. `repeats` moved rows on from there, a page at a time.
_POSITIONS = sa.Table(
    "positions",
    _OLD,
    sa.Column("scope", sa.Text),
    sa.Column(KEY, sa.Text),
    sa.Column("occurred_at", TIMESTAMP),
    sa.Column("_order", sa.BigInteger),
)
_REPEATS = sa.Table("repeats", _OLD, sa.Column("scope", sa.Text), sa.Column("entries", sa.LargeBinary))
_PLACING = ["occurred_at", "_order", "_line"]


def add_tables(warehouse: Warehouse) -> None:
    """Makes the new tables and columns."""
    for table in (LEDGER, LEDGER_PARTS, CHANGES, SHELVED_DESCRIPTIONS, SHELVED_LINKS):
        warehouse.create(table)
    added = {
        IDENTIFIERS: ["is_primary", CHANGE],
        LINKS: [CONTENT, "occurred_at"],
        ENTITY_RECORDS: [CONTENT],
        ENTITIES: [CHANGE],
    }
    for store in {store.live.name: store for store in _stores(warehouse)}.values():
        added |= {store.live: ["_step", CONTENT, CHANGE], store.past: ["_step", CONTENT, CHANGE, "_withdrawn_by"]}
    actions = [
        (table, f"ADD COLUMN {warehouse.name(name)} {warehouse.inline(table.c[name].type)}")
        for table, names in added.items()
        for name in names
    ]
    actions += [
        (ENTITIES, "DROP COLUMN batch_id"),
        (LINKS, "RENAME COLUMN line TO _line"),
        # Until `fill`, it holds the revision.
        (LINKS, "RENAME COLUMN revision TO _order"),
        (LINKS, "ALTER COLUMN _order TYPE BIGINT"),
    ]
    for table, action in actions:
        warehouse.execute(f"ALTER TABLE {warehouse.table_name(table)} {action}")


def _stores(warehouse: Warehouse) -> list[RecordStore]:
    return [store_of(warehouse, dataset) for dataset in registry.registered(warehouse).values()]


def fill(warehouse: Warehouse) -> None:
    subjects = [_fill_dataset(store) for store in _stores(warehouse)]
    _fill_entities(warehouse, subjects)
    for table in (_POSITIONS, _REPEATS):
        warehouse.execute(sa.schema.DropTable(table))
    is_old = META.c.name.in_(["clock", "era"]) | META.c.name.like("changed %") | META.c.name.like("repeats of %")
    warehouse.execute(META.delete().where(is_old))
    warehouse.facts = None


def _repeated(warehouse: Warehouse, scope: str, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows at the positions of the last lines that repeated them."""
    pages = warehouse.frame(sa.select(_REPEATS.c.entries).where(_REPEATS.c.scope == scope)).to_series()
    if pages.is_empty():
        return rows
    moves = pl.concat(map(pl.read_ipc, pages))
    return rows.with_columns(anchor="_order").update(moves, on="anchor").drop("anchor")


def _positions(warehouse: Warehouse, scope: str) -> pl.DataFrame:
    rows = warehouse.frame(sa.select(_POSITIONS).where(_POSITIONS.c.scope == scope)).drop("scope")
    # Their lines were not stored. A row's place is its line, unless some cell above it spans several.
    place = pl.col("_order") % PLACES
    return rows.with_columns(_line=pl.when(place > 0).then(place))


def _fill_dataset(store: RecordStore) -> pl.DataFrame:
    """Enters a dataset's versions and last positions. Returns those entries, each with a `_subject` that it names."""
    warehouse, name, ledger = store.warehouse, store.dataset.id, ledger_of(store.warehouse, store.dataset)
    stored, positions = versions.of_all_keys(store), _positions(warehouse, name)
    stored = stored.join(batch_log.batch_numbers(warehouse, stored["batch_id"].unique()), on="batch_id", how="left")
    stored = stored.sort(KEY, "is_live", "_batch").with_columns(_step=pl.int_range(pl.len()).over(KEY, "_order"))
    stored = stored.with_columns((pl.int_range(pl.len()) + 1 + ledger.new_contents(stored.height)).alias(CONTENT))
    for table in (store.live, store.past):
        store.update(
            stored.filter(is_live=table is store.live).select(*VERSION_ID, CONTENT, "_step"), VERSION_ID, table
        )

    # A key with a position and no version was deleted before it came, or has lost its history to `prune`.
    lasts = stored.unique(KEY, keep="last").filter(pl.col("is_live") | pl.col("_digest").is_null())
    bare = positions.join(lasts, on=KEY, how="anti").with_columns(
        _step=pl.lit(0, pl.Int64), _record_type=pl.lit(store.dataset.record_type(DELETE) or DELETE)
    )
    bare = bare.with_columns((pl.int_range(pl.len()) + 1 + ledger.new_contents(bare.height)).alias(CONTENT))
    ids = entity_records.entity_id(pl.col(CONTENT), f"bare {name}")
    store.append(bare.with_columns(record_id=ids, batch_id=ids), store.past)

    # A removal's position was its row's own time, where its version shows the snapshot's date.
    moved = positions.join(lasts.select(KEY, was="_order", was_line="_line"), on=KEY)
    moved = moved.select(
        KEY,
        "occurred_at",
        "_order",
        _line=pl.when(pl.col("was") == pl.col("_order")).then("was_line").otherwise("_line"),
    )
    lasts = _repeated(warehouse, name, lasts.update(moved, on=KEY, include_nulls=True))
    lasts = lasts.join(stored, on=[CONTENT, "occurred_at", "_order"], how="anti")
    entries = _in_loading_order(pl.concat([stored, lasts, bare], how="diagonal"), ledger)
    ledger.add(ROWS, as_entries(entries), is_partial=True)

    seed = hash_seed(HASH_SALT.read(warehouse))
    parents = _positions(warehouse, f"{name} parents").with_columns(key_hash(KEY, seed))
    ledger.add(PARENTS, as_entries(parents), is_partial=True)
    if not store.dataset.has_row_key:
        ledger.add(SPARED, as_entries(_unlanded(warehouse, name).with_columns(key_hash(KEY, seed))), is_partial=True)
    ledger.mark_partial(_revisions_loaded(warehouse, name, entries))
    named = pl.concat(stored.select(CONTENT, _subject=column).drop_nulls() for column in store.entity_columns)
    return as_entries(entries).join(named, on=CONTENT).drop(CONTENT, "_record_type")


def _in_loading_order(entries: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Moves an entry that stands after a later-loaded one of its key back to that one, so that the last still wins."""
    entries = entries.sort(KEY, maintain_order=True).with_columns(ledger.positions.of_rows())
    is_too_late = pl.col(POSITION) > pl.col(POSITION).cum_min(reverse=True).over(KEY)
    if not entries.select(
        ((pl.col(KEY) == pl.col(KEY).shift(-1)) & (pl.col(POSITION) > pl.col(POSITION).shift(-1))).any()
    ).item():
        return entries
    entries = entries.with_columns(pl.when(~is_too_late).then(pl.col("occurred_at", "_order")).name.keep())
    entries = entries.with_columns(pl.col("occurred_at", "_order").backward_fill())
    return entries.with_columns(_step=pl.int_range(pl.len()).over(KEY, "_order"))


def _unlanded(warehouse: Warehouse, dataset: str) -> pl.DataFrame:
    """The rejected rows that may still keep a snapshot from removing their records."""
    names = ("revision", "place", "item", "line", "mapping", KEY)
    query = sa.select(*(REJECTIONS.c[name] for name in names), REVISIONS.c.occurred_at).where(
        REJECTIONS.c.revision == REVISIONS.c.revision,
        REJECTIONS.c.dataset == dataset,
        REJECTIONS.c.status.in_([OPEN, DISCARDED]),
        ~IS_DELIVERY,
    )
    order = pl.col("revision").cast(pl.Int64) * PLACES + pl.col("place")
    return warehouse.frame(query).with_columns(step(0, pl.col("item")), _order=order, _line="line", _mapping="mapping")


def _revisions_loaded(warehouse: Warehouse, dataset: str, entries: pl.DataFrame) -> pl.Series:
    """The revisions that wrote a dataset, as far as the log and the entries tell."""
    is_own = BATCHES.c.batch_id.in_(sa.select(OUTCOMES.c.batch_id).where(OUTCOMES.c.dataset == dataset))
    logged = warehouse.frame(sa.select(BATCHES.c.revision).where(is_own)).to_series()
    return pl.concat([logged, (entries["_order"] // PLACES).cast(pl.Int32).unique()])


def _fill_entities(warehouse: Warehouse, subjects: list[pl.DataFrame]) -> None:
    """Enters the stored descriptions, and makes one with no fields for each link and each primary id."""
    ledger = ledger_of(warehouse, built_in(LEGAL_ENTITY))
    warehouse.execute(IDENTIFIERS.update().values(is_primary=IDENTIFIERS.c.lead.is_not(None)))
    primaries = identifier_graph.all_identifiers(warehouse).drop_nulls("primary_id")

    def at_line(rows: pl.DataFrame, revision: str) -> pl.DataFrame:
        rows = rows.with_columns(_order=pl.col(revision).cast(pl.Int64) * PLACES + pl.col("_line"))
        return rows.with_columns(occurred_at=ledger.positions.file("date").cast(TIME))

    described = warehouse.frame(sa.select(ENTITY_RECORDS)).drop(CONTENT)
    first_seen = at_line(primaries.select("revision", _subject="primary_id", _line="line"), "revision")
    named = pl.concat([first_seen.with_columns(_step=pl.lit(0, pl.Int64)), *subjects], how="diagonal")
    links = at_line(warehouse.frame(sa.select(LINKS)).drop(CONTENT), "_order")
    links = links.join(primaries.select(first="number", _subject="primary_id"), on="first")
    groups, last = [], 0
    for rows, identity in ((described, ["_subject", "_digest"]), (named, ["_subject"]), (links, ["first", "other"])):
        distinct = rows.select(identity).unique(maintain_order=True)
        ids = distinct.with_columns((pl.int_range(pl.len()) + 1 + last).alias(CONTENT))
        groups.append(rows.join(ids, on=identity))
        last += ids.height
    ledger.new_contents(last)
    said = pl.concat(map(as_entries, (*groups, _repeated(warehouse, LEGAL_ENTITY, groups[0])))).unique()
    ledger.add(ROWS, said, is_partial=True)
    ledger.mark_partial(_revisions_loaded(warehouse, LEGAL_ENTITY, said))

    for table in (ENTITY_RECORDS, LINKS):
        warehouse.execute(table.delete())
    for rows in groups:
        firsts = outermost(rows.with_columns(ledger.positions.of_rows(), _step=0), CONTENT, is_last=False)
        entity_records.add_descriptions(warehouse, pl.concat([described.clear(), firsts], how="diagonal_relaxed"))
    identifier_graph.add_links(warehouse, groups[2])
