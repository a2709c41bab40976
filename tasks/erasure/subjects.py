"""Everything that the warehouse holds of one subject: a record, or an entity with its records."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import permutations

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import ENTITIES, ENTITY_RECORDS, IDENTIFIERS, LINKS
from rowcall.connectors.warehouse.stores import registry
from rowcall.connectors.warehouse.stores.erasures import Erased
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.repeats import Repeats
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.errors import RowcallError
from rowcall.contracts.identifiers import PARTS, tidied
from rowcall.contracts.mapping import is_answer
from rowcall.tasks.batch import revision_of
from rowcall.tasks.entities.lookup import find_entity, find_identifiers
from rowcall.tasks.erasure import fingerprints

_VERSION = ["record_id", KEY, "occurred_at", "_order", "_digest", "_parent", "_subject", "_mapping"]
# Shorter values turn up in other people's rows by chance.
_FEWEST_CHARACTERS, _FEWEST_DIGITS = 5, 8


@dataclass
class Records:
    """The subject's part of one dataset."""

    store: RecordStore
    keys: pl.Series
    """Those whose newest version goes, so that they are no longer there."""
    versions: pl.DataFrame


def _versions(store: RecordStore, found: Callable[[list[str], sa.Table], pl.DataFrame]) -> pl.DataFrame:
    names = [*_VERSION, *store.stamps.values()]
    return pl.concat(
        found(names, table).with_columns(is_live=table is store.live) for table in (store.past, store.live)
    )


def versions_of(store: RecordStore, values: pl.Series) -> pl.DataFrame:
    return _versions(store, lambda names, table: store.matching(names, values, table))


@dataclass
class Subject:
    warehouse: Warehouse
    salt: str
    datasets: dict[str, Records] = field(default_factory=dict)
    entities: list[int] = field(default_factory=list)
    marks: list[pl.Series] = field(default_factory=list)
    """The keyed hashes by which its rows will be known."""
    shapes: dict[str, list[list[str]]] = field(default_factory=dict)

    @property
    def erased(self) -> Erased:
        return Erased(pl.concat(each.alias("mark") for each in self.marks), self.shapes)

    def add(self, store: RecordStore, keys: pl.Series, versions: pl.DataFrame) -> None:
        if earlier := self.datasets.get(store.dataset.id):
            keys, versions = pl.concat([earlier.keys, keys]), pl.concat([earlier.versions, versions])
        self.datasets[store.dataset.id] = Records(store, keys.unique(), versions.unique(["record_id", "is_live"]))

    def identifiers(self) -> pl.DataFrame:
        return self.warehouse.frame(sa.select(IDENTIFIERS).where(IDENTIFIERS.c.entity.in_(self.entities)))

    def mark(self, values: pl.Series, hashed: pl.Expr) -> None:
        self.marks.append(values.to_frame("value").select(hashed.alias("mark")).to_series())

    def mark_telling(self, values: pl.Series) -> None:
        """So that a row which cannot be read as far as its key is known too."""
        is_number, length = values.str.contains("^[0-9]+$"), values.str.len_chars()
        is_long = (length >= _FEWEST_DIGITS) | (~is_number & (length >= _FEWEST_CHARACTERS))
        self.mark(values.filter(is_long), fingerprints.of_text(self.salt, pl.col("value")))

    def revisions(self) -> set[int]:
        """The files that first brought something of it, and those that last did."""
        identifiers, orders = self.identifiers(), [pl.DataFrame(schema={"_order": pl.Int64})]
        for name, records in self.datasets.items():
            positions, written = Positions(self.warehouse, name), records.versions.select("_order")
            orders += [written, positions.repeats.advanced(written), positions.of(records.keys).select("_order")]
        described = ENTITY_RECORDS.c["_order"], ENTITY_RECORDS.c["_subject"]
        written = self.warehouse.matching(sa.select(described[0]), described[1], identifiers["lead"].drop_nulls())
        orders += [written, Repeats(self.warehouse, LEGAL_ENTITY).advanced(written)]
        links = self.warehouse.matching(sa.select(LINKS.c.revision), LINKS.c.first, identifiers["number"])
        return {
            *pl.concat(orders).select(revision_of(pl.col("_order"))).to_series(),
            *identifiers["revision"],
            *links["revision"],
        }


def of_record(
    subject: Subject, store: RecordStore, key: pl.Series, definitions: Definitions, revisions: Revisions
) -> None:
    if store.dataset.has_row_key:
        _add_by_values(subject, store, key, definitions)
    else:
        subject.add(store, key, versions_of(store, key))
        subject.mark_telling(key)
        subject.mark(key, fingerprints.of_key(subject.salt, store.dataset.id, pl.col("value")))
    versions = subject.datasets[store.dataset.id].versions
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
    subject.marks.extend(subject.identifiers().select(fingerprints.of_companion(subject.salt)))


def _add_by_values(subject: Subject, store: RecordStore, key: pl.Series, definitions: Definitions) -> None:
    """The record that is on a line now, or was last, on whichever lines it has stood."""
    dataset = store.dataset
    flows = [
        each.transform.outline
        for each in definitions.mappings.values()
        if each.dataset.id == dataset.id and each.transform
    ]
    # It must be known again before an agent is asked.
    fields = [
        each
        for each in dataset.fields
        if not any(is_answer(path) for flow in flows for path in flow.flow_of(each.name).reads)
    ]
    columns, subject.shapes[dataset.id] = [each.column for each in fields], [[each.name for each in fields]]

    def marked(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(_mark=fingerprints.of_values(subject.salt, dataset.id, rows, columns)).drop(columns)

    own = _versions(store, lambda names, table: store.matching([*names, *columns], key, table)).drop_nulls("_digest")
    wanted = marked(own.sort("is_live", "_order").tail(1))["_mark"]
    subject.marks.append(wanted)

    def equal(names: list[str], table: sa.Table) -> pl.DataFrame:
        parts = (
            marked(rows).filter(pl.col("_mark").is_in(wanted.implode()))
            for rows in store.warehouse.frames(store.select([*names, *columns], table))
        )
        return pl.concat([own.clear().select(names), *(each.drop("_mark") for each in parts)])

    versions = _versions(store, equal)
    subject.add(store, pl.concat([key, versions.filter("is_live")[KEY]]).unique(), versions)


def of_entity(subject: Subject, reference: str, definitions: Definitions) -> None:
    """One that only rejected rows speak of has no entity, and is named as `URI:TYPE:VALUE`."""
    try:
        _add_entity(subject, find_entity(subject.warehouse, reference).entity)
        identifiers = subject.identifiers()
    except RowcallError:
        if reference.count(":") < 2 or find_identifiers(subject.warehouse, reference).height:
            raise
        identifiers = pl.DataFrame([reference.strip().rsplit(":", 2)], PARTS, orient="row")
        identifiers = identifiers.with_columns(
            id_number=tidied(identifiers["id_type"], identifiers["id_number"]), lead=0
        )
    _add_children(subject, definitions)
    for name, records in subject.datasets.items():
        subject.mark(records.keys, fingerprints.of_subjects_key(subject.salt, name, pl.col("value")))
    marks = identifiers.select(mark=fingerprints.of_identifier(subject.salt))
    rivals = marks.join(identifiers.drop_nulls("lead").select("uri", "id_type"), how="cross")
    subject.marks += [*marks, *rivals.select(fingerprints.of_rival(subject.salt, *map(pl.col, rivals.columns)))]
    subject.mark_telling(identifiers["id_number"])


def _add_entity(subject: Subject, entity: int) -> None:
    warehouse = subject.warehouse
    subject.entities.append(entity)
    entity_id = pl.Series([warehouse.value(sa.select(ENTITIES.c.legal_entity_id).where(ENTITIES.c.entity == entity))])
    for store in (store_of(warehouse, each) for each in registry.registered(warehouse).values()):
        stamps = list(store.stamps.values())
        keys = pl.concat(versions_of(store, entity_id.alias(stamp))[KEY] for stamp in stamps).unique()
        if keys.is_empty():
            continue
        versions = versions_of(store, keys).sort("is_live", "occurred_at", "_order")
        is_own = pl.any_horizontal(pl.col(stamps) == entity_id.item()).fill_null(False)
        # A version that names nobody is still about whoever had the key before; but a line is anyone's.
        is_unnamed = pl.col("_digest" if store.dataset.has_row_key else "legal_entity_id").is_null()
        versions = versions.with_columns(
            is_own=pl.when(is_own | ~is_unnamed).then(is_own).forward_fill().backward_fill().over(KEY)
        )
        newest = versions.unique(KEY, keep="last", maintain_order=True)
        subject.add(store, newest.filter("is_own")[KEY], versions.filter("is_own").drop("is_own"))


def _add_children(subject: Subject, definitions: Definitions) -> None:
    """The records that `for_each` made of the same rows, whose `parent_key` is an erased key."""
    found = dict(subject.datasets)
    for source in definitions.sources.values():
        mappings = [definitions.mappings[name] for name in source.mappings]
        for parent, child in permutations(mappings, 2):
            if parent.dataset.id not in found or not parent.is_parent_of(child):
                continue
            store, keys = store_of(subject.warehouse, child.dataset), found[parent.dataset.id].keys.alias("_parent")
            children = (store.matching([KEY], keys, table)[KEY] for table in (store.live, store.past))
            keys = pl.concat(children).unique()
            subject.add(store, keys, versions_of(store, keys))
