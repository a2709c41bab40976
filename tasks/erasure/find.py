"""Finds everything that the warehouse holds of the subject of an erasure: one record, or an entity with its records.

A line of a file is known here by its `_order`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.block import ORIGINAL, PLACE
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_records, erasures, identifier_graph, registry, shelf
from rowcall.connectors.warehouse.stores.ledger import ROWS, Ledger, ledger_of, partial_revisions
from rowcall.connectors.warehouse.stores.positions import IN_ORDER, PLACES, revision_of
from rowcall.connectors.warehouse.stores.records import KEY, VERSION_ID, RecordStore, store_of
from rowcall.connectors.warehouse.stores.revisions import Revisions
from rowcall.connectors.warehouse.stores.versions import keys_with
from rowcall.connectors.warehouse.tables import CONTENT
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import RowcallError
from rowcall.contracts.liquid.analysis import LOOKUP, Path
from rowcall.contracts.mappings.identifiers import ALL_PARTS, COUNTRY, PARTS
from rowcall.contracts.mappings.mapping import is_answer
from rowcall.contracts.workspace.children import parents_and_children
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.entities.lookup import find_entity, find_identifiers, spelled_out
from rowcall.tasks.erasure import fingerprints
from rowcall.tasks.erasure.later_rows import ErasedPlaces, mentions
from rowcall.tasks.mapped.rejections import as_blocks

# Shorter values turn up in other people's rows by chance.
_FEWEST_CHARACTERS, _FEWEST_DIGITS = 5, 8
_IS_STANDING = pl.col("_withdrawn_by").is_null()
_OLDEST_FIRST = [_IS_STANDING, pl.col("is_live"), pl.col("occurred_at"), pl.col("_order"), pl.col("_step")]
_LINE = ["_order", "_line", "_step", "_mapping"]
_REJECTION = pl.Schema(
    {"number": pl.Int64(), "revision": pl.Int32(), PLACE: pl.Int64(), "dataset": pl.String(), ORIGINAL: pl.String()}
)


def whole_ledger(warehouse: Warehouse, dataset: Dataset) -> Ledger:
    """A dataset's ledger with its set-aside revisions, which a restore must not bring the subject back from."""
    return ledger_of(warehouse, dataset).with_set_aside()


class SubjectRecords(NamedTuple):
    """The keys and record versions in one dataset that belong to the subject."""

    store: RecordStore
    keys: pl.Series
    """The keys whose newest version is the subject's. These records are deleted entirely."""
    versions: pl.DataFrame
    entries: pl.DataFrame
    """The ledger's entries for those versions."""

    def lines(self) -> pl.DataFrame:
        """Each line that said one of the versions, with the mapping that it went through."""
        return pl.concat(rows.select(_LINE).cast({"_mapping": pl.String}) for rows in (self.versions, self.entries))


class Mentions(NamedTuple):
    """The versions in one dataset whose `entity` fields name the subject."""

    store: RecordStore
    versions: pl.DataFrame
    """Each has null in place of the subject's primary ids."""
    lines: pl.Series


@dataclass
class Subject:
    """What an erasure has found so far."""

    warehouse: Warehouse
    salt: str
    is_entity: bool
    datasets: dict[str, SubjectRecords] = field(default_factory=dict)
    mentions: list[Mentions] = field(default_factory=list)
    entities: list[int] = field(default_factory=list)
    dormant: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.Int64))
    """The numbers of its identifiers that no standing row has any more."""
    rejections: pl.DataFrame = field(default_factory=_REJECTION.to_frame)
    fingerprints: pl.Series = field(default_factory=lambda: pl.Series("fingerprint", dtype=pl.String))
    """The keyed hashes by which later loads will recognise the subject's rows."""
    field_sets: dict[str, list[list[str]]] = field(default_factory=dict)

    @property
    def erased(self) -> erasures.Erased:
        keys = {name: records.store.dataset.natural_key.fields for name, records in self.datasets.items()}
        return erasures.Erased(self.fingerprints, self.field_sets, {name: [key] for name, key in keys.items() if key})

    def blanked(self) -> list[Mentions]:
        """The mentions in records that are not deleted anyway."""
        kept = []
        for store, versions, lines in self.mentions:
            if deleted := self.datasets.get(store.dataset.id):
                versions = versions.join(deleted.versions, on=[*VERSION_ID, "is_live"], how="anti")
            kept += [Mentions(store, versions, lines)] if versions.height else []
        return kept

    def is_on_mentioning_line(self) -> pl.Expr:
        lines = pl.concat([pl.Series("_order", dtype=pl.Int64), *(mentions.lines for mentions in self.mentions)])
        return pl.col("_order").is_in(lines.implode())

    def add_records(self, store: RecordStore, keys: pl.Series, versions: pl.DataFrame) -> None:
        if earlier := self.datasets.get(store.dataset.id):
            keys, versions = pl.concat([earlier.keys, keys]), pl.concat([earlier.versions, versions])
        versions = versions.unique([*VERSION_ID, "is_live"])
        ledger = whole_ledger(self.warehouse, store.dataset)
        entries = ledger.read(ledger.pages(ROWS), versions[CONTENT].unique())
        self.datasets[store.dataset.id] = SubjectRecords(store, keys.unique(), versions, entries)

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
        members = identifier_graph.members(self.warehouse, self.entities)
        return pl.concat([members, identifier_graph.with_numbers(self.warehouse, self.dormant)])

    def descriptions(self, ledger: Ledger) -> pl.DataFrame:
        """The entries, from the entities' `ledger`, of the rows that describe the subject."""
        identifiers = self.identifiers()
        primary_ids = identifiers["primary_id"].drop_nulls().alias("_subject")
        shelved = shelf.descriptions(self.warehouse).filter(pl.col("_subject").is_in(primary_ids.implode()))
        described = [
            entity_records.descriptions(self.warehouse, primary_ids),
            shelved,
            self._shelved_links(identifiers),
        ]
        return ledger.read(ledger.pages(ROWS), pl.concat(rows[CONTENT] for rows in described))

    def _shelved_links(self, identifiers: pl.DataFrame) -> pl.DataFrame:
        """The set-aside rows' links to the subject that would have those rows filtered, if they came now."""
        numbers = identifiers["number"].alias("other")
        links = shelf.links(self.warehouse, numbers if self.is_entity else numbers.clear())
        firsts = identifier_graph.with_numbers(self.warehouse, links["first"])
        rivals = firsts.join(identifiers.filter("is_primary"), on=["uri", "id_type"], how="semi")
        return links.join(rivals, left_on="first", right_on="number", how="anti")

    def lines(self) -> pl.DataFrame:
        """Each line that said one of the subject's versions, or described the subject."""
        described = self.descriptions(whole_ledger(self.warehouse, built_in(LEGAL_ENTITY)))
        lines = described.select(_LINE).cast({"_mapping": pl.String})
        return pl.concat([lines, *(records.lines() for records in self.datasets.values())])

    def own_lines(self) -> pl.DataFrame:
        """Those lines, but for the ones that only name the subject in someone else's record."""
        own = (records.lines() for records in self.datasets.values())
        return pl.concat([self.lines().filter(~self.is_on_mentioning_line()), *own])

    def revisions(self) -> set[int]:
        """The revisions that held the subject."""
        # A removal stands on no line.
        lines = self.lines().drop_nulls("_line")
        return {*lines.select(revision_of(pl.col("_order"))).to_series(), *self.identifiers()["revision"]}


def by_key(store: RecordStore, key: pl.Series, definitions: Definitions, revisions: Revisions, salt: str) -> Subject:
    """Finds a record's versions, its children, and its entity if no other record or source refers to that entity."""
    subject = Subject(store.warehouse, salt, is_entity=False)
    if store.dataset.has_row_key:
        _add_by_values(subject, store, key, definitions)
    else:
        subject.add_records(store, key, erasures.versions(store, key))
        subject.add_telling_values(key)
        subject.add_fingerprints(key.to_frame(), fingerprints.of_key(salt, store.dataset.id, pl.col(KEY)))
    own = subject.datasets[store.dataset.id]
    primary_ids = own.versions.filter(_IS_STANDING | pl.col(CONTENT).is_in(own.entries[CONTENT].implode()))["_subject"]
    _add_children(subject, definitions)
    sources = {revisions.by_number[number].source for number in subject.revisions()}
    known = {record_id for records in subject.datasets.values() for record_id in records.versions["record_id"]}

    def is_only_its(whole: Subject) -> bool:
        """Whether only this record speaks of an entity, which would then be a copy of it."""
        is_covered = all(known.issuperset(records.versions["record_id"]) for records in whole.datasets.values())
        is_covered &= all(known.issuperset(mentions.versions["record_id"]) for mentions in whole.mentions)
        return is_covered and sources.issuperset(revisions.by_number[number].source for number in whole.revisions())

    primaries = identifier_graph.with_primary_ids(store.warehouse, primary_ids.drop_nulls())
    entities = primaries["entity"].drop_nulls().unique()
    subject.entities += (entity for entity in entities if is_only_its(_of_entity(store.warehouse, entity, salt)))
    for number in primaries.filter(pl.col("entity").is_null(), ~pl.col("is_shared"))["number"]:
        dormant = pl.Series([number])
        if is_only_its(_with_records(Subject(store.warehouse, salt, is_entity=True, dormant=dormant))):
            subject.dormant = pl.concat([subject.dormant, dormant])
    subject.add_fingerprints(subject.identifiers(), fingerprints.of_companion(salt))
    return subject


def _add_by_values(subject: Subject, store: RecordStore, key: pl.Series, definitions: Definitions) -> None:
    """For a dataset keyed by row number: adds every version, under any key, with the values that this key last had."""
    dataset = store.dataset
    mappings = (mapping for mapping in definitions.mappings.values() if mapping.dataset.id == dataset.id)
    outlines = [mapping.transform.outline for mapping in mappings if mapping.transform]

    def reads(field: Field) -> list[Path]:
        return [path for outline in outlines for path in outline.lineage_of(field.name).reads]

    # Fields that an agent fills are left out, since the row must be known again before the agent is asked.
    fields = [field for field in dataset.value_fields if not any(map(is_answer, reads(field)))]
    # So are looked-up ones, which may change while the row does not.
    fields = [field for field in fields if all(path[0] != LOOKUP for path in reads(field))] or fields
    columns = [field.column for field in fields]
    labels = [erasures.VALUE + column for column in columns]
    subject.field_sets[dataset.id] = [[field.name for field in fields]]

    def fingerprint(rows: pl.DataFrame) -> pl.Expr:
        return fingerprints.of_values(subject.salt, dataset.id, rows, labels)

    last = erasures.versions(store, key, columns).drop_nulls("_digest").sort(_IS_STANDING, "is_live", "_order").tail(1)
    wanted = last.with_columns(_fingerprint=fingerprint(last))["_fingerprint"]
    subject.add_fingerprints(wanted.to_frame(), pl.col("_fingerprint"))
    pieces = erasures.all_versions(store, columns)
    equal = (piece.filter(fingerprint(piece).is_in(wanted.implode())) for piece in pieces)
    versions = pl.concat([last.clear(), *equal]).drop(labels)
    subject.add_records(store, pl.concat([key, versions.filter("is_live")[KEY]]), versions)


def by_entity(warehouse: Warehouse, reference: str, definitions: Definitions, salt: str) -> Subject:
    """Finds an entity, its records and their children. No row of it need stand, or with `URI:TYPE:VALUE` have come."""
    try:
        subject = _of_entity(warehouse, find_entity(warehouse, reference).entity, salt)
        identifiers = subject.identifiers()
        primaries = identifiers.filter("is_primary")
    except RowcallError:
        stored = find_identifiers(warehouse, reference)
        is_in_full = reference.count(":") >= 2
        if not (is_in_full or stored.height == 1) or stored["entity"].count() or stored["is_shared"].any():
            raise
        subject = _with_records(Subject(warehouse, salt, is_entity=True, dormant=stored["number"]))
        identifiers = primaries = stored.select(ALL_PARTS) if stored.height else spelled_out(reference)
    _add_children(subject, definitions)
    for name, records in subject.datasets.items():
        subject.add_fingerprints(records.keys.to_frame(), fingerprints.of_subjects_key(salt, name, pl.col(KEY)))
    subject.add_fingerprints(identifiers, fingerprints.of_identifier(salt))
    subject.add_fingerprints(_namesakes(warehouse, identifiers), fingerprints.of_namesake(salt))
    rivals = identifiers.select(identifier=fingerprints.of_identifier(salt))
    rivals = rivals.join(primaries.select("uri", "id_type"), how="cross")
    subject.add_fingerprints(rivals, fingerprints.of_rival(salt, *map(pl.col, rivals.columns)))
    subject.add_telling_values(identifiers["id_number"])
    return subject


def _namesakes(warehouse: Warehouse, erased: pl.DataFrame) -> pl.DataFrame:
    """The other stored identifiers that differ from an erased one only in that they have a country."""
    bare = erased.filter(pl.col(COUNTRY).is_null())
    stored = identifier_graph.with_values(warehouse, bare["id_number"]).drop_nulls(COUNTRY)
    return stored.join(bare, on=PARTS, how="semi").join(erased, on=ALL_PARTS, how="anti")


def _of_entity(warehouse: Warehouse, entity: int, salt: str) -> Subject:
    """Returns a `Subject` that holds the entity and, from every dataset, the record versions that are about it."""
    return _with_records(Subject(warehouse, salt, is_entity=True, entities=[entity]))


def _with_records(subject: Subject) -> Subject:
    primary_ids = subject.identifiers()["primary_id"].drop_nulls()
    for dataset in registry.registered(subject.warehouse).values():
        store = store_of(subject.warehouse, dataset)
        _add_mentions(subject, store, primary_ids)
        # A record that is `identified_by` its own fields holds the identifier itself, so a blank would not do.
        columns = ["_subject", *(field.primary_column for field in dataset.party_fields if field.identified_by)]
        keys = pl.concat(keys_with(store, primary_ids.alias(column)) for column in columns).unique()
        if keys.is_empty():
            continue
        names_it = pl.any_horizontal(pl.col(columns).is_in(primary_ids.implode())).fill_null(False)
        # A version that names nobody is still about whoever had the key before; but a row number is anyone's.
        names_nobody = pl.col("_digest" if dataset.has_row_key else "_subject").is_null()
        is_subjects = (
            pl.when(names_it | ~names_nobody).then(names_it).forward_fill().backward_fill().over(KEY, _IS_STANDING)
        )
        versions = (
            erasures.versions(store, keys).sort(_OLDEST_FIRST).with_columns(is_subjects=is_subjects.fill_null(False))
        )
        # Whomever a withdrawn version named, it was a mistake about the person whose key this is.
        is_own_key = (pl.col("is_subjects") | ~_IS_STANDING).all().over(KEY) & _IS_STANDING.any().over(KEY)
        subject.add_versions(store, versions.with_columns(pl.col("is_subjects") | is_own_key))
    return subject


def _add_mentions(subject: Subject, store: RecordStore, primary_ids: pl.Series) -> None:
    columns = [field.primary_column for field in store.dataset.party_fields if not field.identified_by]
    naming = [erasures.versions(store, primary_ids.alias(column)) for column in columns]
    if any(map(len, naming)):
        versions, ledger = (
            pl.concat(naming).unique([*VERSION_ID, "is_live"]),
            whole_ledger(store.warehouse, store.dataset),
        )
        entries = ledger.read(ledger.pages(ROWS), versions[CONTENT].unique())
        blanks = (pl.when(~pl.col(name).is_in(primary_ids.implode())).then(name).alias(name) for name in columns)
        subject.mentions.append(
            Mentions(store, versions.with_columns(blanks), pl.concat([entries["_order"], versions["_order"]]))
        )


def _add_children(subject: Subject, definitions: Definitions) -> None:
    """Adds the records that `for_each` made of the same rows, whose `parent_key` is one of the subject's keys."""
    parents = dict(subject.datasets)
    for parent, child in parents_and_children(definitions):
        if parent.id in parents:
            store = store_of(subject.warehouse, child)
            keys = keys_with(store, parents[parent.id].keys.alias("_parent"))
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
    lines = pl.concat([rejected_lines, _stored_lines(subject, definitions)]).unique()
    for dataset in registry.registered(subject.warehouse).values():
        store = store_of(subject.warehouse, dataset)
        if (versions := _versions_on_lines(store, lines))["is_subjects"].any():
            subject.add_versions(store, versions)


def _stored_lines(subject: Subject, definitions: Definitions) -> pl.Series:
    """Returns the lines that held the subject, except lines where it is just one `for_each` element."""
    nested = [name for name, mapping in definitions.mappings.items() if mapping.declared.for_each]
    # A withdrawn version may have named the subject by mistake, so only the lines in the ledger count.
    parts = [records.entries for records in subject.datasets.values()]
    if subject.is_entity:
        # A line that describes a party beside the record that names it is that record's line, not the party's.
        described = subject.descriptions(whole_ledger(subject.warehouse, built_in(LEGAL_ENTITY)))
        naming = [name for name, mapping in definitions.mappings.items() if mapping.dataset.party_fields]
        parts.append(
            described.filter(~subject.is_on_mentioning_line(), ~pl.col("_mapping").is_in(naming).fill_null(False))
        )
    is_whole_line = ~pl.col("_mapping").cast(pl.String).is_in(nested)
    return pl.concat(entries.filter(is_whole_line, pl.col("_line").is_not_null())["_order"] for entries in parts)


def _versions_on_lines(store: RecordStore, lines: pl.Series) -> pl.DataFrame:
    """Returns all versions of these lines' keys, oldest first. `is_subjects` marks those that no one else shares."""
    ledger, is_made = whole_ledger(store.warehouse, store.dataset), pl.col("_order").is_in(lines.implode())
    pages = ledger.pages(ROWS).filter(pl.col("revision").is_in((lines // PLACES).cast(pl.Int32).implode()))
    contents = pl.concat([lines.clear(), *(entries.filter(is_made)[CONTENT] for entries in ledger.read_each(pages))])
    keys = pl.concat([keys_with(store, contents.alias(CONTENT)), keys_with(store, lines.alias("_order"))]).unique()
    versions = erasures.versions(store, keys)
    # Format 1 kept no trace of a row that was stale, and that row may have had the same record.
    doubted = partial_revisions(store.warehouse).intersection(erasures.revisions_with_stale_rows(store))
    is_certain = is_made & ~revision_of(pl.col("_order")).is_in(list(doubted))
    entries = ledger.read(ledger.pages(ROWS), versions[CONTENT].unique()).sort(IN_ORDER)
    said = entries.group_by(CONTENT).agg(is_last=is_made.last(), is_some=is_made.any(), is_all=is_certain.all())
    versions = versions.join(said, on=CONTENT, how="left").sort(_OLDEST_FIRST)
    # A record that another line has brought since is that line's too.
    is_on_line = pl.when("is_live").then("is_last").otherwise("is_some").fill_null(is_made)
    # One that others share, such as a product, stays.
    is_version, is_child = pl.col("_digest").is_not_null(), pl.col("_parent").is_not_null()
    is_sole = (~is_version | pl.col("is_all").fill_null(is_made | ~_IS_STANDING)).all().over(KEY)
    is_own = is_child | (is_sole & pl.col("_subject").is_null()) | ~_IS_STANDING
    # A tombstone goes with the version that it ended.
    is_subjects = pl.when(is_version).then(is_on_line & is_own).forward_fill().over(KEY).fill_null(False)
    return versions.with_columns(is_subjects=is_subjects).drop(said.columns[1:])
