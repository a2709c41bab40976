"""Publishes a read contract: freezes a dataset's fields and key, after checking that the key is filled and unique."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import batch_log, publications
from rowcall.connectors.warehouse.stores.history import RecordsAsOf
from rowcall.connectors.warehouse.stores.records import KEY, RecordStore
from rowcall.connectors.warehouse.stores.revisions import NEW, Revisions
from rowcall.contracts.datasets.read_contracts import MOST_KEY_FIELDS, ReadContract, served_fields
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.entities import LEGAL_ENTITIES, EntityDataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import RowcallError, UsageError, suggestion
from rowcall.contracts.types import NOT_IN_KEYS

_MOST_DAYS = 365_000
_ANOTHER_IDENTITY = "Name other fields with `--key`, or publish with `--anchored`."


@dataclass(frozen=True)
class Terms:
    """The options of `publish`. With `anchored`, records are identified by `record_id` and not by a key of fields."""

    key: Sequence[str] = ()
    anchored: bool = False
    minimum_days: int | None = None

    def __post_init__(self) -> None:
        if self.key and self.anchored:
            raise UsageError.of("bad_request", "A contract has one record identity: give `--key` or `--anchored`.")
        if not 0 <= (self.minimum_days or 0) <= _MOST_DAYS:
            raise UsageError.of("bad_request", f"`--minimum-days` is from 0 to {_MOST_DAYS:,}.")


def publish(
    store: RecordStore, terms: Terms, sources: Sequence[str], revisions: Revisions
) -> tuple[ReadContract, bool]:
    """Publishes a new version if one is needed. Returns the active version, and whether anything changed.

    `sources` are the ids of the sources that feed the dataset.
    """
    if isinstance(store.dataset, EntityDataset) and (terms.anchored or terms.minimum_days):
        message = f"Entities have no versions and no history, so {LEGAL_ENTITIES} takes neither `--anchored` nor"
        raise UsageError.of("bad_request", f"{message} `--minimum-days`.")
    warehouse, dataset, now = store.warehouse, store.dataset, datetime.now(UTC)
    versions, fields = publications.published(warehouse).get(dataset.id, []), served_fields(dataset)
    if not fields:
        message = f"Every field of {dataset.id} is restricted or deprecated, so there is nothing to serve."
        raise RowcallError.of("source_schema_empty", message)
    active = next((contract for contract in versions if contract.is_active), None)
    key = _key(dataset, fields, terms, active)
    _check_complete(store, sources, revisions)
    check_key(RecordsAsOf(store, None), key, _ANOTHER_IDENTITY)
    names = [field.name for field in key]
    days = terms.minimum_days if terms.minimum_days is not None else active.minimum_days if active else 0
    # A longer retention breaks no promise, so it needs no new version.
    if active and not active.has_drifted(dataset) and active.key == names and active.minimum_days <= days:
        publications.save(warehouse, kept := replace(active, minimum_days=days))
        return kept, kept != active
    if active:
        publications.save(warehouse, replace(active, superseded_at=now))
    successors = {field.name: field.name for field in fields}
    contract = ReadContract(dataset.id, len(versions) + 1, fields, names, successors, days, now)
    publications.save(warehouse, contract)
    return contract, True


def _key(dataset: Dataset, served: list[Field], terms: Terms, active: ReadContract | None) -> list[Field]:
    """The key's fields: from `--key`, else the active version's, else the dataset's natural key. Empty if anchored."""
    by_name = {field.column: field for field in served} | {field.name: field for field in served}
    if terms.key:
        names = [
            part.strip() for option in terms.key for part in ([option] if option in by_name else option.split(","))
        ]
        return _chosen_key(dataset, by_name, names)
    if terms.anchored or (active and not active.key):
        return []
    names = [active.successors[name] for name in active.key] if active else dataset.natural_key.fields
    if not 0 < len(names) <= MOST_KEY_FIELDS or not by_name.keys() >= set(names):
        cause = "has a key with fields that are not served, or too many" if names else "has no key of fields"
        raise RowcallError.of("source_record_key_unconfigured", f"{dataset.id} {cause}. {_ANOTHER_IDENTITY}")
    return [by_name[name] for name in names]


def _chosen_key(dataset: Dataset, served: dict[str, Field], names: Sequence[str]) -> list[Field]:
    for name in names:
        if name not in served and any(name in (field.name, field.column) for field in dataset.fields):
            message = f"`{name}` is restricted or deprecated, so it is not served and cannot be a key."
            raise UsageError.of("bad_request", message)
        if name not in served:
            raise UsageError.of("bad_request", f"{dataset.id} has no field `{name}`. {suggestion(name, served)}")
        if (kind := served[name].type) in NOT_IN_KEYS:
            raise UsageError.of("bad_request", f"`{name}` is a field of type {kind}, which cannot be a key.")
    if len({served[name].name for name in names}) < len(names) or len(names) > MOST_KEY_FIELDS:
        raise UsageError.of("bad_request", f"A key has 1 to {MOST_KEY_FIELDS} fields, each named once.")
    return [served[name] for name in names]


def _check_complete(store: RecordStore, sources: Sequence[str], revisions: Revisions) -> None:
    """Raises if the dataset was never loaded, or if the newest revision of any of its files is not loaded yet."""
    dataset, is_entities = store.dataset, isinstance(store.dataset, EntityDataset)
    for revision in chain.from_iterable(map(revisions.of, sources)):
        if revision.state == NEW and revisions.last(revision.source, revision.file) == revision:
            message = (
                f"{revision.file} is not loaded, so {dataset.id} lacks its rows. Load it, or dismiss its batch (see"
                " `rowcall batches`)."
            )
            raise RowcallError.of("publication_incomplete", message)
    if not (store.read([KEY], 1).height if is_entities else batch_log.was_loaded(store.warehouse, dataset.id)):
        cause = f"Nothing has been loaded into {dataset.id}, so its key cannot be checked."
        raise RowcallError.of("publication_incomplete", f"{cause} Run `rowcall ingest` first.")


def check_key(records: RecordsAsOf, key: Sequence[Field], advice: str) -> None:
    """Raises unless each record has a value in every field of the key, and no two records share the key."""
    if not key or {field.name for field in key} == set(records.dataset.natural_key.fields):
        return
    names = ", ".join(field.name for field in key)
    if blank := records.count_blank(key):
        message = f"The key [{names}] is blank in {blank:,} of the records. {advice}"
        raise RowcallError.of("source_record_key_missing", message)
    if repeated := records.count_repeated(key):
        message = f"The key [{names}] is not unique: several records share {repeated:,} of its values. {advice}"
        raise RowcallError.of("source_record_key_not_unique", message)


def withdraw(warehouse: Warehouse, dataset: str) -> list[ReadContract]:
    """Withdraws every version of a dataset's read contract, so that the dataset may be removed."""
    versions, now = publications.readable_versions(warehouse, dataset), datetime.now(UTC)
    if not versions:
        raise UsageError.of("not_found", f"`{dataset}` has no read contract to withdraw.")
    for contract in versions:
        publications.save(warehouse, replace(contract, superseded_at=contract.superseded_at or now, is_withdrawn=True))
    return versions
