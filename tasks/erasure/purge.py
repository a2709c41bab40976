"""Erasure's deletions. All of them belong in one transaction."""

import json
from datetime import UTC, datetime

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.current_user import user_name
from rowcall.connectors.warehouse.schema.tables import (
    ENTITIES,
    ENTITY_RECORDS,
    ENTITY_RULES,
    IDENTIFIERS,
    LINKS,
    OUTBOX,
    REDIRECTS,
    REJECTIONS,
)
from rowcall.connectors.warehouse.stores import answers, erasures, metadata, rejection_log
from rowcall.connectors.warehouse.stores.positions import COLUMNS, Positions
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts.definitions.builtin import DOCUMENT
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.tasks.erasure import fingerprints
from rowcall.tasks.erasure.subjects import Records, Subject
from rowcall.tasks.read_contracts.retention import drop_unused_contents
from rowcall.tasks.records.order import newest_by
from rowcall.tasks.webhooks.outbox import purge_deliveries, queue_tombstones


def purge(subject: Subject, rejections: pl.DataFrame, declared: dict[str, Dataset], run_id: str) -> int:
    """Returns how many cached answers went."""
    warehouse, salt = subject.warehouse, subject.salt
    marks = [*subject.marks, subject.identifiers().select(fingerprints.of_identifier(salt)).to_series()]
    for name, records in subject.datasets.items():
        marks.append(records.versions.select(fingerprints.of_key(salt, name, pl.col(KEY))).to_series())
        _purge_records(records)
        purge_deliveries(warehouse, name, records.keys)
        _purge_passed_on(records)
        if name in declared:
            queue_tombstones(
                warehouse, declared[name], records.versions.join(records.keys.to_frame(), on=KEY)[KEY], salt, run_id
            )
    forgotten = answers.forget(
        warehouse, pl.concat(each.alias("mark") for each in marks), rejections.unique(["revision", "place"])
    )
    _purge_entities(subject)
    warehouse.delete(REJECTIONS, rejections.select("number"))
    subject.mark(rejections["original"], fingerprints.of_text(salt, pl.col("value")))
    erasures.add(warehouse, subject.erased, user_name(), datetime.now(UTC))
    metadata.mark_changed(warehouse, set(subject.datasets))
    return forgotten


def _purge_records(records: Records) -> None:
    store, warehouse, keys = records.store, records.store.warehouse, records.keys.to_frame()
    warehouse.delete(store.live, keys, *store.own(store.live))
    warehouse.delete(store.past, records.versions.select("record_id"), *store.own(store.past))
    # A key that was someone else's before keeps its position, or their old row could come back as its newest.
    positions, still_known = Positions(warehouse, store.dataset.id), store.matching([KEY], records.keys, store.past)
    reached = pl.concat([positions.repeats.advanced(records.versions.select(COLUMNS)), positions.of(records.keys)])
    positions.replace(keys, newest_by(reached, KEY).join(still_known, on=KEY, how="semi"))
    parents = records.versions["_parent"].drop_nulls().unique()
    bereft = parents.to_frame().join(store.matching(["_parent"], parents), on="_parent", how="anti")
    Positions.of_parents(warehouse, store.dataset.id).replace(bereft.rename({"_parent": KEY}), reached.clear())
    if store.dataset.id == DOCUMENT:
        drop_unused_contents(store)


def _purge_passed_on(records: Records) -> None:
    """The envelopes of the subject's versions of keys that are now someone else's."""
    warehouse, name = records.store.warehouse, records.store.dataset.id
    passed_on = records.versions.join(records.keys.to_frame(), on=KEY, how="anti")
    if passed_on.is_empty():
        return
    for table, text, *own in ((OUTBOX, "envelope"), (REJECTIONS, "original", rejection_log.IS_DELIVERY)):
        query = sa.select(table.c.number, table.c[text]).where(table.c.dataset == name, *own)
        found = warehouse.matching(query, table.c[KEY], passed_on[KEY].unique())
        is_subjects = pl.col(text).cast(pl.String).str.contains_any(passed_on["record_id"].to_list())
        warehouse.delete(table, found.filter(is_subjects).select("number"))


def _purge_entities(subject: Subject) -> None:
    warehouse, identifiers = subject.warehouse, subject.identifiers()
    numbers, leads = identifiers["number"], identifiers["lead"].drop_nulls()
    warehouse.delete(ENTITY_RECORDS, leads.to_frame("_subject"))
    warehouse.delete(REDIRECTS, leads.to_frame("lead"))
    for end in ("first", "other"):
        warehouse.delete(LINKS, numbers.to_frame(end))
    warehouse.delete(IDENTIFIERS, numbers.to_frame())
    warehouse.execute(ENTITIES.delete().where(ENTITIES.c.entity.in_(subject.entities)))
    for rule in warehouse.rows(sa.select(ENTITY_RULES)):
        if numbers.is_in(json.loads(rule["one_side"]) + json.loads(rule["other_side"])).any():
            warehouse.execute(ENTITY_RULES.update().where(ENTITY_RULES.c.number == rule["number"]).values(reason=None))
