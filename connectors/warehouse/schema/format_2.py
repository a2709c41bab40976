"""The upgrade from warehouse format 1, which Rowcall 0.1.0 wrote, to format 2."""

import json

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse import tables
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.schema import format_2_identifiers, format_2_ledger, format_2_owners, postgres_upgrade
from rowcall.connectors.warehouse.stores import batch_log, erasures, metadata, registry
from rowcall.connectors.warehouse.stores.changes import EVERYTHING, note
from rowcall.connectors.warehouse.stores.records import RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.connectors.warehouse.tables import BATCHES, ENTITY_FIELDS, ENTITY_RECORDS, IDENTIFIERS, LINKS, REJECTIONS
from rowcall.contracts.datasets.row_digests import comparable, json_columns, record_digests, values_digest
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.mappings.identifiers import ALL_PARTS, hash_seed, identifier_digest, identifier_hash

_MOST_IDENTIFIERS_TRIED = 8


def upgrade(warehouse: Warehouse) -> None:
    # Before any update, since a table that is published for replication takes no update until it has a key.
    if warehouse.serves_analysts:
        postgres_upgrade.upgrade(warehouse)
    format_2_owners.upgrade(warehouse)
    for column, empty in (("warnings", "[]"), ("changes", "{}")):
        warehouse.execute(f"ALTER TABLE {warehouse.table_name(BATCHES)} ADD COLUMN {column} JSON")
        warehouse.execute(BATCHES.update().values({column: empty}))
    warehouse.execute(f"ALTER TABLE {warehouse.table_name(BATCHES)} ADD COLUMN without_entity BIGINT")
    for column in ("superseded_by INTEGER", "first_number BIGINT", "first_seen_at TIMESTAMPTZ", "_change BIGINT"):
        warehouse.execute(f"ALTER TABLE {warehouse.table_name(REJECTIONS)} ADD COLUMN {column}")
    firsts = {"first_number": REJECTIONS.c.number, "first_seen_at": REJECTIONS.c.quarantined_at}
    warehouse.execute(REJECTIONS.update().values(firsts))
    _note_erased_keys(warehouse)
    metadata.LAST_FORMAT_1_REVISION.write(warehouse, max(Revisions(warehouse).by_number, default=0))
    metadata.LAST_ANNOUNCED_BATCH.write(warehouse, batch_log.last_number(warehouse))
    warehouse.create(tables.PROFILES)
    warehouse.create(tables.CHECKS)
    warehouse.create(tables.RESTATED)
    warehouse.create(tables.QUEUED_ENTITIES)
    _count_rejections(warehouse)
    _upgrade_rules(warehouse)
    _upgrade_layouts(warehouse)
    format_2_identifiers.add_columns(warehouse)
    format_2_ledger.add_tables(warehouse)
    redigest(warehouse)
    format_2_ledger.fill(warehouse)
    format_2_identifiers.normalize(warehouse)
    # Have the run make the views and the analytics file again, with the new columns.
    metadata.APPLIED_DIGEST.remove(warehouse)
    note(warehouse, EVERYTHING)


def _count_rejections(warehouse: Warehouse) -> None:
    """Store the last rejection's number, which format 1 did only before it deleted some."""
    highest = warehouse.value(sa.select(sa.func.max(REJECTIONS.c.number).label("last"))) or 0
    metadata.LAST_REJECTION.write(warehouse, max(highest, metadata.LAST_REJECTION.read(warehouse)))


def _upgrade_rules(warehouse: Warehouse) -> None:
    """Add the columns for sets of rules and for undoing, and store the last rule's number."""
    rules = tables.ENTITY_RULES
    for name in ("set_number", "probability", "overruled_by", "undone_by", "undone_at"):
        kind = warehouse.inline(rules.c[name].type)
        warehouse.execute(f"ALTER TABLE {warehouse.table_name(rules)} ADD COLUMN {name} {kind}")
    metadata.LAST_RULE.write(warehouse, warehouse.value(sa.select(sa.func.max(rules.c.number).label("last"))) or 0)


def _note_erased_keys(warehouse: Warehouse) -> None:
    """Store which fields the fingerprints of erased keys stand for. Format 1 did not say which datasets had any."""
    if erasures.read(warehouse).fingerprints.len():
        keyed = (dataset for dataset in registry.registered(warehouse).values() if not dataset.has_row_key)
        metadata.ERASED_KEY_FIELDS.write(warehouse, {dataset.id: [dataset.natural_key.fields] for dataset in keyed})


def _upgrade_layouts(warehouse: Warehouse) -> None:
    """Update each batch's stored layout. A file with an `ambiguous_number` rejection gets `doubtful_dot`."""
    is_doubted = sa.func.strpos(sa.cast(REJECTIONS.c.errors, sa.Text), "ambiguous_number") > 0
    doubted = set(warehouse.frame(sa.select(REJECTIONS.c.revision).where(is_doubted).distinct())["revision"])
    query = sa.select(BATCHES.c.number, BATCHES.c.revision, BATCHES.c.layout).where(BATCHES.c.layout.is_not(None))
    batches, shapes = warehouse.frame(query), []
    for revision, text in batches.select("revision", "layout").iter_rows():
        shape = json.loads(text) | {"nested_keys": [], "remarks": []}
        shape["layout"].pop("has_text_formulas", None)
        shape["layout"]["doubtful_dot"] |= revision in doubted
        shapes.append(json.dumps(shape))
    warehouse.update(BATCHES, batches.select("number", layout=pl.Series(shapes, dtype=pl.String)), ["number"])


def redigest(warehouse: Warehouse) -> None:
    """Make the stored digests of rows with JSON ignore the order of its keys."""
    for dataset in registry.registered(warehouse).values():
        if json_columns(dataset.fields):
            store = store_of(warehouse, dataset)
            _redigest_records(store, store.live)
            _redigest_records(store, store.past)
    _redigest_entity_records(warehouse)


def _redigest_records(store: RecordStore, table: sa.Table) -> None:
    names = ["record_id", "_digest", *(field.column for field in store.dataset.fields)]
    versions = store.select(names, table).where(table.c["_digest"].is_not(None))
    changes = []
    for rows in store.warehouse.frames(versions):
        digests = record_digests(rows, store.dataset)
        changes.append(rows.select("record_id", digests).filter(digests != rows["_digest"]))
    if changes:
        store.update(pl.concat(changes).unique("record_id"), ["record_id"], table)


def _redigest_entity_records(warehouse: Warehouse) -> None:
    """Recompute the digests of entity records that hold JSON.

    Such a digest also covers the row's identifiers, which are not stored with it. They are its first identifier and
    some of those linked to that one: the choice that gives the old digest. Where none does, the record counts as
    updated when it next comes, and its entity stays as it is.
    """
    fields = built_in(LEGAL_ENTITY).fields
    has_json = sa.or_(*(ENTITY_RECORDS.c[name].is_not(None) for name in json_columns(fields)))
    records = warehouse.frame(sa.select(ENTITY_RECORDS).where(ENTITY_RECORDS.c["_is_record"], has_json))
    if records.is_empty():
        return
    records = records.join(_identifiers_of(warehouse, records["_subject"].unique()), on="_subject")
    changes = []
    for choice in range(2**_MOST_IDENTIFIERS_TRIED):
        # Each bit of `choice` says whether the row had one of the candidates.
        chosen = [bit for bit in range(_MOST_IDENTIFIERS_TRIED) if choice >> bit & 1]
        total = pl.sum_horizontal("part", *(pl.col("candidates").list.get(bit, null_on_oob=True) for bit in chosen))
        records, digest = records.with_columns(total=total), values_digest([*ENTITY_FIELDS, "hash", "total"])
        is_match = records.select(digest == pl.col("_digest")).to_series()
        changes.append(comparable(records.filter(is_match), fields).select("_subject", digest, was="_digest"))
        if (records := records.filter(~is_match)).is_empty():
            break
    changed = pl.concat(changes).filter(pl.col("_digest") != pl.col("was")).unique()
    if changed.height:
        with warehouse.staged(changed, [ENTITY_RECORDS.c[name] for name in ("_subject", "_digest", "_digest")]) as new:
            is_record = [ENTITY_RECORDS.c["_subject"] == new.c["_subject"], ENTITY_RECORDS.c["_digest"] == new.c.was]
            warehouse.execute(ENTITY_RECORDS.update().where(*is_record).values(_digest=new.c["_digest"]))


def _identifiers_of(warehouse: Warehouse, subjects: pl.Series) -> pl.DataFrame:
    """For each primary id: its identifier's `hash` and `part` of a digest, and the parts of other `candidates`."""
    seed = hash_seed(metadata.HASH_SALT.read(warehouse))
    stored = warehouse.frame(sa.select(*(IDENTIFIERS.c[name] for name in ("number", "lead", *ALL_PARTS))))
    hashed = stored.select("number", "lead", hash=identifier_hash(seed)).with_columns(
        part=identifier_digest(pl.col("hash"))
    )
    firsts = hashed.filter(pl.col("lead").is_in(subjects.implode()))
    links = warehouse.matching(sa.select(LINKS.c.first, LINKS.c.other), LINKS.c.first, firsts["number"])
    linked = links.join(hashed, left_on="other", right_on="number").group_by("first").agg(linked="part")
    others = pl.col("linked").fill_null([])
    # A mapping may name an identifier twice: in the record, and in its MDM input.
    return firsts.join(linked, left_on="number", right_on="first", how="left").select(
        "hash", "part", _subject="lead", candidates=pl.concat_list(others, "part", others)
    )
