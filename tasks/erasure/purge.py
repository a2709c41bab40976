"""Deletes everything that was found of an erasure's subject, and stores the subject's fingerprints."""

from dataclasses import replace

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import (
    answers,
    deliveries,
    entity_records,
    erasures,
    identifier_graph,
    registry,
    shelf,
)
from rowcall.connectors.warehouse.stores.ledger import PARENTS, ROWS, SPARED, ledger_of
from rowcall.connectors.warehouse.stores.ledger_pages import key_hash
from rowcall.connectors.warehouse.stores.positions import revision_of
from rowcall.connectors.warehouse.stores.records import KEY, store_of
from rowcall.connectors.warehouse.stores.versions import distinct_past_values
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.settings import Identity
from rowcall.contracts.mappings.identifiers import hash_seed
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.entities import fields
from rowcall.tasks.entities.regrouping import Regrouping, log_regrouping
from rowcall.tasks.entities.withdrawal import Withdrawal
from rowcall.tasks.erasure import fingerprints
from rowcall.tasks.erasure.find import Subject, SubjectRecords, whole_ledger
from rowcall.tasks.webhooks.entities import purge_entity_changes
from rowcall.tasks.webhooks.outbox import queue_tombstones


def purge(subject: Subject, definitions: Definitions, run_id: str) -> int:
    """Deletes the subject from every store and queues webhook tombstones. Returns how many agent answers it deleted."""
    warehouse, salt, identifiers = subject.warehouse, subject.salt, subject.identifiers()
    lines = subject.own_lines()
    for store, versions, _ in subject.blanked():
        erasures.blank_parties(store, versions)
    for name, records in subject.datasets.items():
        store, keys, versions, _ = records
        _purge_entries(records, erasures.delete_records(store, definitions, versions), hash_seed(salt))
        deliveries.purge(warehouse, name, keys)
        # A key that has since passed to someone else stays, without the subject's versions.
        if (passed_on := versions.join(keys.to_frame(), on=KEY, how="anti")).height:
            erasures.delete_envelopes(warehouse, name, passed_on[KEY], passed_on["record_id"])
        if name in definitions.datasets:
            gone = versions.join(keys.to_frame(), on=KEY)[KEY]
            queue_tombstones(warehouse, definitions.datasets[name], gone, salt, run_id)
    answer_count = _purge_answers(subject, identifiers)
    regrouping = _purge_entities(subject, identifiers, lines, definitions.settings.identity)
    log_regrouping(warehouse, regrouping, "an erasure", salt, run_id)
    purge_entity_changes(warehouse, definitions.entities, salt, run_id)
    erasures.delete_rejections(warehouse, subject.rejections["number"])
    subject.add_fingerprints(subject.rejections, fingerprints.of_text(salt, pl.col("original")))
    uris = {name: [source.uri] for name, source in definitions.sources.items()}
    mappings = {name: list(source.mappings) for name, source in definitions.sources.items()}
    erasures.add(warehouse, replace(subject.erased, source_uris=uris, source_mappings=mappings))
    return answer_count


def _purge_entries(records: SubjectRecords, gone: pl.DataFrame, seed: int) -> None:
    """Takes the keys of the `gone` versions out of the ledger, with the parents that have no child left."""
    store = records.store
    ledger, parents = whole_ledger(store.warehouse, store.dataset), gone["_parent"].drop_nulls().unique()
    childless = parents.to_frame().join(store.in_both(["_parent"], parents), on="_parent", how="anti")
    ledger.withdraw(records.entries.join(gone, on=CONTENT, how="semi"))
    for kind, keys in ((PARENTS, childless), (SPARED, gone.select(KEY))):
        ledger.withdraw(ledger.read(ledger.pages(kind), keys.select(key_hash(keys.columns[0], seed)).to_series()))


def _purge_entities(subject: Subject, identifiers: pl.DataFrame, lines: pl.DataFrame, identity: Identity) -> Regrouping:
    """Deletes the subject's entities, and takes back what its records' rows said of any other."""
    warehouse, ledger = subject.warehouse, whole_ledger(subject.warehouse, built_in(LEGAL_ENTITY))
    standing = pl.concat(
        [ledger.read(ledger.headers.clear()), *(records.entries for records in subject.datasets.values())]
    )
    pages = ledger.pages(ROWS).join(standing.select(revision=revision_of(pl.col("_order"))), on="revision", how="semi")
    same_row = ["_order", "_step", "_mapping"]
    entries = [
        subject.descriptions(ledger),
        *(page.join(standing, on=same_row, how="semi") for page in ledger.read_each(pages)),
    ]
    ledger = ledger_of(warehouse, built_in(LEGAL_ENTITY))
    withdrawal = Withdrawal(ledger, identity, subject.salt)
    outdated = withdrawal.take_back(pl.concat(entries).unique())
    unshelved = shelf.tidy(ledger.again())
    entity_records.delete(warehouse, identifiers["primary_id"].drop_nulls())
    identifier_graph.delete(warehouse, identifiers["number"])
    fields.refresh(ledger.again(), outdated.filter(~outdated.is_in(subject.entities)), subject.salt)
    regrouping = withdrawal.regroup(meets_conflicts=bool(subject.entities))
    # An identifier that no row has any more is the subject's if the subject's rows had it, now or before a fix.
    dormant = identifier_graph.dormant(warehouse)
    on_lines = dormant.join(
        lines.select(revision=revision_of(pl.col("_order")), line="_line"), on=["revision", "line"], how="semi"
    )
    dormant = pl.concat(
        [on_lines, dormant.filter(pl.col("number").is_in(pl.concat([withdrawal.loosened, unshelved]).implode()))]
    )
    identifier_graph.delete(warehouse, _without_parties(warehouse, dormant)["number"].unique())
    return regrouping


def _without_parties(warehouse: Warehouse, dormant: pl.DataFrame) -> pl.DataFrame:
    """Leaves out the identifiers of those whom other records' withdrawn versions name, which a restore would need."""
    primary_ids = [pl.Series("primary_id", dtype=pl.Int64)]
    for dataset in registry.registered(warehouse).values():
        store = store_of(warehouse, dataset)
        for name in (field.primary_column for field in dataset.party_fields):
            primary_ids.append(distinct_past_values(store, name))
    named = identifier_graph.with_primary_ids(warehouse, pl.concat(primary_ids).unique())["number"]
    kept = pl.concat([named, shelf.links(warehouse, named.alias("first"))["other"]])
    return dormant.filter(~pl.col("number").is_in(kept.implode()))


def _purge_answers(subject: Subject, identifiers: pl.DataFrame) -> int:
    """Deletes the agents' cached answers about the subject's identifiers, keys and rejected rows, and counts them."""
    about = [subject.fingerprints, identifiers.select(fingerprints.of_identifier(subject.salt)).to_series()]
    for name, records in subject.datasets.items():
        about.append(records.versions.select(fingerprints.of_key(subject.salt, name, pl.col(KEY))).to_series())
    return answers.forget(subject.warehouse, pl.concat(about), subject.rejections.unique(["revision", "place"]))
