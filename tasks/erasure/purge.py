"""Deletes everything that was found of an erasure's subject, and stores the subject's fingerprints."""

import polars as pl

from rowcall.connectors.warehouse.stores import answers, deliveries, entity_records, erasures, identifier_graph
from rowcall.connectors.warehouse.stores.positions import COLUMNS, Positions
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.erasure import fingerprints
from rowcall.tasks.erasure.find import Subject, SubjectRecords
from rowcall.tasks.records.order import newest_by
from rowcall.tasks.webhooks.outbox import queue_tombstones


def purge(subject: Subject, definitions: Definitions, run_id: str) -> int:
    """Deletes the subject from every store and queues webhook tombstones. Returns how many agent answers it deleted."""
    warehouse, salt, identifiers = subject.warehouse, subject.salt, subject.identifiers()
    for name, records in subject.datasets.items():
        store, keys, versions = records
        erasures.delete_records(store, definitions, keys, versions["record_id"])
        _purge_positions(records)
        deliveries.purge(warehouse, name, keys)
        # A key that has since passed to someone else stays, without the subject's versions.
        if (passed_on := versions.join(keys.to_frame(), on=KEY, how="anti")).height:
            erasures.delete_envelopes(warehouse, name, passed_on[KEY], passed_on["record_id"])
        if name in definitions.datasets:
            gone = versions.join(keys.to_frame(), on=KEY)[KEY]
            queue_tombstones(warehouse, definitions.datasets[name], gone, salt, run_id)
    answer_count = _purge_answers(subject, identifiers)
    entity_records.delete(warehouse, identifiers["primary_id"].drop_nulls())
    identifier_graph.delete(warehouse, identifiers["number"])
    erasures.delete_rejections(warehouse, subject.rejections["number"])
    subject.add_fingerprints(subject.rejections, fingerprints.of_text(salt, pl.col("original")))
    erasures.add(warehouse, subject.erased, set(subject.datasets))
    return answer_count


def _purge_positions(records: SubjectRecords) -> None:
    """Deletes the stored positions of the erased keys, and of parents that have no child left."""
    store, keys, versions = records
    positions = Positions(store.warehouse, store.dataset.id)
    reached = pl.concat([positions.repeats.advanced(versions.select(COLUMNS)), positions.of(keys)])
    # A key that was someone else's before keeps its position, or their old row could come back as its newest.
    still_known = erasures.keys_with(store, keys).to_frame()
    positions.replace(keys.to_frame(), newest_by(reached, KEY).join(still_known, on=KEY, how="semi"))
    parents = versions["_parent"].drop_nulls().unique()
    childless = parents.to_frame().join(store.matching(["_parent"], parents), on="_parent", how="anti")
    Positions.of_parents(store.warehouse, store.dataset.id).replace(childless.rename({"_parent": KEY}), reached.clear())


def _purge_answers(subject: Subject, identifiers: pl.DataFrame) -> int:
    """Deletes the agents' cached answers about the subject's identifiers, keys and rejected rows, and counts them."""
    about = [subject.fingerprints, identifiers.select(fingerprints.of_identifier(subject.salt)).to_series()]
    for name, records in subject.datasets.items():
        about.append(records.versions.select(fingerprints.of_key(subject.salt, name, pl.col(KEY))).to_series())
    return answers.forget(subject.warehouse, pl.concat(about), subject.rejections.unique(["revision", "place"]))
