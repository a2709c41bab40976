"""Everything that the warehouse holds of one subject: a record, or an entity with its records."""

from dataclasses import dataclass, field

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse import registry
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.positions import Positions
from rowcall.connectors.warehouse.records import KEY, Store, store_of
from rowcall.connectors.warehouse.revisions import Revisions
from rowcall.connectors.warehouse.tables import ENTITIES, ENTITY_RECORDS, IDENTIFIERS, LINKS
from rowcall.contracts.definitions.loading import Definitions
from rowcall.tasks import fingerprints
from rowcall.tasks.batch import revision_of
from rowcall.tasks.upsert import record_digest

_VERSION = ["record_id", KEY, "_order", "_parent", "_subject"]


@dataclass
class Records:
    """The subject's part of one dataset."""

    store: Store
    keys: pl.Series
    """Those that go whole."""
    versions: pl.DataFrame
    """Those keys' versions, and the subject's versions of keys that have passed to someone else."""


@dataclass
class Subject:
    warehouse: Warehouse
    salt: str
    datasets: dict[str, Records] = field(default_factory=dict)
    entities: list[int] = field(default_factory=list)
    marks: list[pl.Series] = field(default_factory=list)
    """The keyed hashes by which its rows will be known."""

    def add_records(self, store: Store, keys: pl.Series, others: pl.DataFrame | None = None) -> pl.DataFrame:
        earlier = self.datasets.get(store.dataset.id)
        keys = pl.concat([keys.alias(KEY), *([earlier.keys] if earlier else [])]).unique()
        found = [
            store.matching(_VERSION, keys, table).with_columns(is_live=table is store.live)
            for table in (store.live, store.past)
        ]
        found += [each for each in (others, earlier.versions if earlier else None) if each is not None]
        self.datasets[store.dataset.id] = records = Records(
            store, keys, pl.concat(found).unique(["record_id", "is_live"])
        )
        return records.versions

    def identifiers(self) -> pl.DataFrame:
        return self.warehouse.frame(sa.select(IDENTIFIERS).where(IDENTIFIERS.c.entity.in_(self.entities)))

    def mark(self, values: pl.Series, hashed: pl.Expr) -> None:
        self.marks.append(values.to_frame("value").select(hashed.alias("mark")).to_series())

    def mark_telling(self, values: pl.Series) -> None:
        """So that a row which cannot be read as far as its key is known too."""
        is_long = values.str.len_chars() >= 5 + values.str.contains("^[0-9]+$").cast(pl.UInt32)
        self.mark(values.filter(is_long), fingerprints.of_text(self.salt, pl.col("value")))

    def revisions(self) -> set[int]:
        """The files that first brought something of it, and those that last did."""
        identifiers, orders = self.identifiers(), [pl.DataFrame(schema={"_order": pl.Int64})]
        for name, records in self.datasets.items():
            orders += [
                records.versions.select("_order"),
                Positions(self.warehouse, name).of(records.keys).select("_order"),
            ]
        described = ENTITY_RECORDS.c["_order"], ENTITY_RECORDS.c["_subject"]
        orders.append(self.warehouse.matching(sa.select(described[0]), described[1], identifiers["lead"].drop_nulls()))
        links = self.warehouse.matching(sa.select(LINKS.c.revision), LINKS.c.first, identifiers["number"])
        return {
            *pl.concat(orders).select(revision_of(pl.col("_order"))).to_series(),
            *identifiers["revision"],
            *links["revision"],
        }


def of_record(subject: Subject, store: Store, key: pl.Series, definitions: Definitions, revisions: Revisions) -> None:
    dataset, versions = store.dataset, subject.add_records(store, key)
    if dataset.has_row_key:
        columns = [each.column for each in dataset.fields]
        values = pl.concat(store.matching(columns, key, table) for table in (store.live, store.past))
        known_by = values.select(record_digest(dataset)).to_series().cast(pl.String)
    else:
        known_by = key
        subject.mark_telling(key)
    subject.mark(known_by, fingerprints.of_key(subject.salt, dataset.id, pl.col("value")))
    _add_children(subject, definitions)
    sources = {revisions.by_number[number].source for number in subject.revisions()}
    owners = sa.select(IDENTIFIERS.c.entity).where(IDENTIFIERS.c.lead.in_(versions["_subject"].drop_nulls().to_list()))
    for entity in subject.warehouse.frame(owners)["entity"].unique():
        # An entity that only this record speaks of would be a copy of it.
        alone = Subject(subject.warehouse, subject.salt)
        _add_entity(alone, entity)
        known = {each for records in subject.datasets.values() for each in records.versions["record_id"]}
        is_covered = all(known.issuperset(each.versions["record_id"]) for each in alone.datasets.values())
        if is_covered and sources.issuperset(revisions.by_number[number].source for number in alone.revisions()):
            subject.entities.append(entity)


def of_entity(subject: Subject, entity: int, definitions: Definitions) -> None:
    _add_entity(subject, entity)
    _add_children(subject, definitions)
    for name, records in subject.datasets.items():
        if not records.store.dataset.has_row_key:
            subject.mark(records.keys, fingerprints.of_subjects_key(subject.salt, name, pl.col("value")))
    identifiers = subject.identifiers().with_columns(mark=fingerprints.of_identifier(subject.salt))
    rivals = identifiers.select("mark").join(identifiers.drop_nulls("lead").select("uri", "id_type"), how="cross")
    subject.marks += [
        identifiers["mark"],
        *rivals.select(fingerprints.of_rival(subject.salt, *map(pl.col, rivals.columns))),
    ]
    subject.mark_telling(identifiers["id_number"])


def _add_entity(subject: Subject, entity: int) -> None:
    warehouse = subject.warehouse
    subject.entities.append(entity)
    entity_id = warehouse.value(sa.select(ENTITIES.c.legal_entity_id).where(ENTITIES.c.entity == entity))
    for store in (store_of(warehouse, each) for each in registry.registered(warehouse).values()):
        live, past = (
            warehouse.frame(
                store.select(_VERSION, table).where(
                    sa.or_(*(table.c[name] == entity_id for name in store.stamps.values()))
                )
            ).with_columns(is_live=table is store.live)
            for table in (store.live, store.past)
        )
        gone = past.join(store.matching([KEY], past[KEY].unique()), on=KEY, how="anti")
        if live.height or past.height:
            subject.add_records(store, pl.concat([live[KEY], gone[KEY]]), past)


def _add_children(subject: Subject, definitions: Definitions) -> None:
    """The records that `for_each` made of the same rows, whose `parent_key` is an erased key."""
    found = dict(subject.datasets)
    for source in definitions.sources.values():
        mappings = [definitions.mappings[name] for name in source.mappings]
        parents = [
            found[each.dataset.id].keys for each in mappings if each.dataset.id in found and not each.declared.for_each
        ]
        for mapping in (each for each in mappings if parents and each.declared.parent_key):
            store, keys = store_of(subject.warehouse, mapping.dataset), pl.concat(parents).alias("_parent")
            children = (store.matching([KEY], keys, table)[KEY] for table in (store.live, store.past))
            subject.add_records(store, pl.concat(children))
