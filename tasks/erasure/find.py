"""Finds everything that the warehouse holds of the subject of an erasure: one record, or an entity with its records.

A line of a file is known here by its `_order`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import permutations
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import ORIGINAL, PLACE
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, erasures, identifier_graph, registry
from rowcall.connectors.warehouse.stores.positions import Positions
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.contracts.errors import RowcallError
from rowcall.contracts.mappings.identifiers import PARTS, tidied
from rowcall.contracts.mappings.mapping import is_answer
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.batch import PLACES, revision_of
from rowcall.tasks.entities.lookup import find_entity, find_identifiers
from rowcall.tasks.erasure import fingerprints
from rowcall.tasks.erasure.later_rows import ErasedPlaces, mentions
from rowcall.tasks.mapped.rejections import as_blocks

# Shorter values turn up in other people's rows by chance.
_FEWEST_CHARACTERS, _FEWEST_DIGITS = 5, 8
_OLDEST_FIRST = ["is_live", "occurred_at", "_order"]
_REJECTION = pl.Schema(
    {"number": pl.Int64(), "revision": pl.Int32(), PLACE: pl.Int64(), "dataset": pl.String(), ORIGINAL: pl.String()}
)


class SubjectRecords(NamedTuple):
    """The keys and record versions in one dataset that belong to the subject."""

    store: RecordStore
    keys: pl.Series
    """The keys whose newest version is the subject's. These records are deleted entirely."""
    versions: pl.DataFrame

    def lines(self) -> pl.DataFrame:
        """Returns the `_order` of each line that wrote one of the versions, or that last repeated it unchanged."""
        positions, written = Positions(self.store.warehouse, self.store.dataset.id), self.versions.select("_order")
        return pl.concat([written, positions.repeats.advanced(written), positions.of(self.keys).select("_order")])


@dataclass
class Subject:
    """What an erasure has found so far."""

    warehouse: Warehouse
    salt: str
    is_entity: bool
    datasets: dict[str, SubjectRecords] = field(default_factory=dict)
    entities: list[int] = field(default_factory=list)
    rejections: pl.DataFrame = field(default_factory=_REJECTION.to_frame)
    fingerprints: pl.Series = field(default_factory=lambda: pl.Series("fingerprint", dtype=pl.String))
    """The keyed hashes by which later loads will recognise the subject's rows."""
    field_sets: dict[str, list[list[str]]] = field(default_factory=dict)

    @property
    def erased(self) -> erasures.Erased:
        return erasures.Erased(self.fingerprints, self.field_sets)

    def add_records(self, store: RecordStore, keys: pl.Series, versions: pl.DataFrame) -> None:
        if earlier := self.datasets.get(store.dataset.id):
            keys, versions = pl.concat([earlier.keys, keys]), pl.concat([earlier.versions, versions])
        versions = versions.unique(["record_id", "is_live"])
        self.datasets[store.dataset.id] = SubjectRecords(store, keys.unique(), versions)

    def add_versions(self, store: RecordStore, versions: pl.DataFrame) -> None:
        """Adds the versions marked `is_subjects`. `versions` must hold every version of its keys, oldest first."""
        newest = versions.unique(KEY, keep="last", maintain_order=True)
        self.add_records(store, newest.filter("is_subjects")[KEY], versions.filter("is_subjects").drop("is_subjects"))

    def add_fingerprints(self, rows: pl.DataFrame, fingerprint: pl.Expr) -> None:
        self.fingerprints = pl.concat([self.fingerprints, rows.select(fingerprint).to_series()])

    def add_telling_values(self, values: pl.Series) -> None:
        """Fingerprints the longer values as plain text, to recognise the subject in a row whose key is unreadable."""
        is_number, length = values.str.contains("^[0-9]+$"), values.str.len_chars()
        is_long = (length >= _FEWEST_DIGITS) | (~is_number & (length >= _FEWEST_CHARACTERS))
        self.add_fingerprints(values.filter(is_long).to_frame("text"), fingerprints.of_text(self.salt, pl.col("text")))

    def identifiers(self) -> pl.DataFrame:
        return identifier_graph.members(self.warehouse, self.entities)

    def revisions(self) -> set[int]:
        """Returns the revisions that brought the subject's records, identifiers or links, or last repeated a record."""
        identifiers = self.identifiers()
        described = entity_records.record_lines(self.warehouse, identifiers["primary_id"].drop_nulls())
        lines = pl.concat([described.select("_order"), *(records.lines() for records in self.datasets.values())])
        return {
            *lines.select(revision_of(pl.col("_order"))).to_series(),
            *identifiers["revision"],
            *identifier_graph.links_from(self.warehouse, identifiers["number"])["revision"],
        }


def by_key(store: RecordStore, key: pl.Series, definitions: Definitions, revisions: Revisions, salt: str) -> Subject:
    """Finds a record's versions, its children, and its entity if no other record or source refers to that entity."""
    subject = Subject(store.warehouse, salt, is_entity=False)
    if store.dataset.has_row_key:
        _add_by_values(subject, store, key, definitions)
    else:
        subject.add_records(store, key, erasures.versions(store, key))
        subject.add_telling_values(key)
        subject.add_fingerprints(key.to_frame(), fingerprints.of_key(salt, store.dataset.id, pl.col(KEY)))
    primary_ids = subject.datasets[store.dataset.id].versions["_subject"].drop_nulls()
    _add_children(subject, definitions)
    sources = {revisions.by_number[number].source for number in subject.revisions()}
    known = {record_id for records in subject.datasets.values() for record_id in records.versions["record_id"]}
    for entity in identifier_graph.with_primary_ids(store.warehouse, primary_ids)["entity"].unique():
        whole = _of_entity(store.warehouse, entity, salt)
        is_covered = all(known.issuperset(records.versions["record_id"]) for records in whole.datasets.values())
        # An entity that only this record speaks of would be a copy of it.
        if is_covered and sources.issuperset(revisions.by_number[number].source for number in whole.revisions()):
            subject.entities.append(entity)
    subject.add_fingerprints(subject.identifiers(), fingerprints.of_companion(salt))
    return subject


def _add_by_values(subject: Subject, store: RecordStore, key: pl.Series, definitions: Definitions) -> None:
    """For a dataset keyed by row number: adds every version, under any key, with the values that this key last had."""
    dataset = store.dataset
    mappings = (mapping for mapping in definitions.mappings.values() if mapping.dataset.id == dataset.id)
    outlines = [mapping.transform.outline for mapping in mappings if mapping.transform]
    # Fields that an agent fills are left out, since the row must be known again before the agent is asked.
    fields = [
        field
        for field in dataset.fields
        if not any(is_answer(path) for outline in outlines for path in outline.lineage_of(field.name).reads)
    ]
    columns = [field.column for field in fields]
    subject.field_sets[dataset.id] = [[field.name for field in fields]]

    def fingerprint(rows: pl.DataFrame) -> pl.Expr:
        return fingerprints.of_values(subject.salt, dataset.id, rows, columns)

    last = erasures.versions(store, key, columns).drop_nulls("_digest").sort("is_live", "_order").tail(1)
    wanted = last.with_columns(_fingerprint=fingerprint(last))["_fingerprint"]
    subject.add_fingerprints(wanted.to_frame(), pl.col("_fingerprint"))
    pieces = erasures.all_versions(store, columns)
    equal = (piece.filter(fingerprint(piece).is_in(wanted.implode())) for piece in pieces)
    versions = pl.concat([last.clear(), *equal]).drop(columns)
    subject.add_records(store, pl.concat([key, versions.filter("is_live")[KEY]]), versions)


def by_entity(warehouse: Warehouse, reference: str, definitions: Definitions, salt: str) -> Subject:
    """Finds an entity, its records and their children. `URI:TYPE:VALUE` works even if all its rows were rejected."""
    try:
        subject = _of_entity(warehouse, find_entity(warehouse, reference).entity, salt)
        identifiers = subject.identifiers()
        primaries = identifiers.drop_nulls("primary_id")
    except RowcallError:
        if reference.count(":") < 2 or find_identifiers(warehouse, reference).height:
            raise
        subject = Subject(warehouse, salt, is_entity=True)
        given = pl.DataFrame([reference.strip().rsplit(":", 2)], PARTS, orient="row")
        identifiers = primaries = given.with_columns(id_number=tidied(given["id_type"], given["id_number"]))
    _add_children(subject, definitions)
    for name, records in subject.datasets.items():
        subject.add_fingerprints(records.keys.to_frame(), fingerprints.of_subjects_key(salt, name, pl.col(KEY)))
    subject.add_fingerprints(identifiers, fingerprints.of_identifier(salt))
    rivals = identifiers.select(identifier=fingerprints.of_identifier(salt))
    rivals = rivals.join(primaries.select("uri", "id_type"), how="cross")
    subject.add_fingerprints(rivals, fingerprints.of_rival(salt, *map(pl.col, rivals.columns)))
    subject.add_telling_values(identifiers["id_number"])
    return subject


def _of_entity(warehouse: Warehouse, entity: int, salt: str) -> Subject:
    """Returns a `Subject` that holds the entity and, from every dataset, the record versions that are about it."""
    subject = Subject(warehouse, salt, is_entity=True, entities=[entity])
    entity_id = entity_records.entities(warehouse, [entity])["legal_entity_id"]
    for dataset in registry.registered(warehouse).values():
        store = store_of(warehouse, dataset)
        entity_columns = list(store.entity_columns.values())
        keys = pl.concat(erasures.keys_with(store, entity_id.alias(column)) for column in entity_columns).unique()
        if keys.is_empty():
            continue
        names_it = pl.any_horizontal(pl.col(entity_columns) == entity_id.item()).fill_null(False)
        # A version that names nobody is still about whoever had the key before; but a row number is anyone's.
        names_nobody = pl.col("_digest" if dataset.has_row_key else "legal_entity_id").is_null()
        is_subjects = pl.when(names_it | ~names_nobody).then(names_it).forward_fill().backward_fill().over(KEY)
        versions = erasures.versions(store, keys).sort(_OLDEST_FIRST)
        subject.add_versions(store, versions.with_columns(is_subjects=is_subjects))
    return subject


def _add_children(subject: Subject, definitions: Definitions) -> None:
    """Adds the records that `for_each` made of the same rows, whose `parent_key` is one of the subject's keys."""
    parents = dict(subject.datasets)
    for source in definitions.sources.values():
        for parent, child in permutations((definitions.mappings[name] for name in source.mappings), 2):
            if parent.dataset.id in parents and parent.is_parent_of(child):
                store = store_of(subject.warehouse, child.dataset)
                keys = erasures.keys_with(store, parents[parent.dataset.id].keys.alias("_parent"))
                subject.add_records(store, keys, erasures.versions(store, keys))


def add_rejections(subject: Subject, map_again: Callable[[int, pl.DataFrame], ErasedPlaces]) -> pl.Series:
    """Adds the rejections that hold text of the subject's rows. Returns the lines that are wholly about the subject.

    A rejected row links nothing, so only its mappings can say whom it is about. `map_again` runs them, given a
    revision and a block of its rejected rows.
    """
    keys = [records.keys.to_frame().with_columns(dataset=pl.lit(name)) for name, records in subject.datasets.items()]
    rejections, lines = [subject.rejections], [pl.Series("_order", dtype=pl.Int64)]
    for revision, entries in erasures.rejected_rows(subject.warehouse):
        places = [entries.join(dataset_keys, on=[KEY, "dataset"], how="semi")[PLACE] for dataset_keys in keys]
        for block in as_blocks(entries):
            mapped = map_again(revision, block)
            is_mentioned = mentions(block[ORIGINAL], subject.fingerprints, subject.salt)
            places += [mapped.mentioning, block[PLACE].filter(is_mentioned)]
            lines.append(mapped.wholly_about + revision * PLACES)
        rejections.append(entries.filter(pl.col(PLACE).is_in(pl.concat(places).implode())).select(_REJECTION.names()))
    subject.rejections = pl.concat(rejections)
    return pl.concat(lines)


def add_records_of_same_lines(subject: Subject, definitions: Definitions, rejected_lines: pl.Series) -> None:
    """Adds other mappings' records from the subject's lines. Their keys get no fingerprint: others may use them."""
    lines = pl.concat([rejected_lines, _stored_lines(subject, definitions)])
    # A snapshot's removals all share place 0, which is no line.
    lines = lines.filter(lines % PLACES > 0).unique()
    for dataset in registry.registered(subject.warehouse).values():
        store = store_of(subject.warehouse, dataset)
        if (versions := _versions_on_lines(store, lines))["is_subjects"].any():
            subject.add_versions(store, versions)


def _stored_lines(subject: Subject, definitions: Definitions) -> pl.Series:
    """Returns the lines that brought the subject's records, except lines where it is just one `for_each` element."""
    nested = [name for name, mapping in definitions.mappings.items() if mapping.declared.for_each]
    is_whole_line = ~pl.col("_mapping").is_in(nested)
    lines = [pl.DataFrame(schema={"_order": pl.Int64})]
    for store, keys, versions in subject.datasets.values():
        written = versions.filter(is_whole_line)
        lines.append(SubjectRecords(store, keys.filter(keys.is_in(written[KEY].implode())), written).lines())
    if subject.is_entity:
        described = entity_records.record_lines(subject.warehouse, subject.identifiers()["primary_id"].drop_nulls())
        lines.append(described.filter(is_whole_line).select("_order"))
    return pl.concat(lines).to_series()


def _versions_on_lines(store: RecordStore, lines: pl.Series) -> pl.DataFrame:
    """Returns all versions of these lines' keys, oldest first. `is_subjects` marks those that no one else shares."""
    versions = erasures.versions(store, erasures.keys_on_lines(store, lines))
    live = versions.filter("is_live").select(KEY, "occurred_at", "_order")
    positioned = Positions(store.warehouse, store.dataset.id).of_live(live)
    is_made, is_child = pl.col("_order").is_in(lines.implode()), pl.col("_parent").is_not_null()
    # A record that another line has brought since is that line's too.
    is_last = pl.col(KEY).is_in(positioned.filter(is_made)[KEY].implode())
    is_on_line = pl.when("is_live").then(is_last & (is_made | is_child)).otherwise(is_made)
    # One that others share, such as a product, stays: so does any that another line wrote, or may have been stale for.
    is_version = pl.col("_digest").is_not_null()
    may_be_shared = revision_of(pl.col("_order")).is_in(erasures.revisions_with_stale_rows(store))
    is_sole = (~is_version | (is_on_line & ~may_be_shared)).all().over(KEY)
    # A tombstone goes with the version that it ended.
    is_subjects = pl.when(is_version).then(is_on_line & (is_child | (is_sole & pl.col("_subject").is_null())))
    return versions.sort(_OLDEST_FIRST).with_columns(is_subjects=is_subjects.forward_fill().over(KEY).fill_null(False))
