"""Publish: freeze a dataset's shape and record identity, once its rows bear them out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import OUTCOMES
from rowcall.connectors.warehouse.stores import publications
from rowcall.connectors.warehouse.stores.history import records_as_of
from rowcall.connectors.warehouse.stores.records import RecordStore
from rowcall.connectors.warehouse.stores.revisions import NEW, Revisions
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import RowcallError, UsageError, suggestion
from rowcall.contracts.read_contracts import MOST_KEY_FIELDS, ReadContract, served_fields

_MOST_DAYS = 365_000
_ANOTHER_IDENTITY = "Name other fields with `--key`, or publish with `--anchored`."


@dataclass(frozen=True)
class Terms:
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
    """The active contract, and whether anything changed. `sources` are those that feed the dataset."""
    warehouse, dataset, now = store.warehouse, store.dataset, datetime.now(UTC)
    versions, fields = publications.published(warehouse).get(dataset.id, []), served_fields(dataset)
    if not fields:
        message = f"Every field of {dataset.id} is restricted or deprecated, so there is nothing to serve."
        raise RowcallError.of("source_schema_empty", message)
    active = next((each for each in versions if each.is_active), None)
    key = _key(dataset, fields, terms, active)
    _check_complete(warehouse, dataset, sources, revisions)
    check_key(store, key, records_as_of(store, None), _ANOTHER_IDENTITY)
    names = [each.name for each in key]
    days = terms.minimum_days if terms.minimum_days is not None else active.minimum_days if active else 0
    # A longer retention breaks no promise, so it needs no new version.
    if active and not active.has_drifted(dataset) and active.key == names and active.minimum_days <= days:
        publications.save(warehouse, kept := replace(active, minimum_days=days))
        return kept, kept != active
    if active:
        publications.save(warehouse, replace(active, superseded_at=now))
    successors = {each.name: each.name for each in fields}
    publications.save(
        warehouse, made := ReadContract(dataset.id, len(versions) + 1, fields, names, successors, days, now)
    )
    return made, True


def _key(dataset: Dataset, served: list[Field], terms: Terms, active: ReadContract | None) -> list[Field]:
    by_name = {each.column: each for each in served} | {each.name: each for each in served}
    if terms.key:
        names = [part.strip() for each in terms.key for part in ([each] if each in by_name else each.split(","))]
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
        if name not in served and any(name in (each.name, each.column) for each in dataset.fields):
            message = f"`{name}` is restricted or deprecated, so it is not served and cannot be a key."
            raise UsageError.of("bad_request", message)
        if name not in served:
            raise UsageError.of("bad_request", f"{dataset.id} has no field `{name}`. {suggestion(name, served)}")
        if served[name].type in ("json", "double"):
            raise UsageError.of("bad_request", f"`{name}` is a {served[name].type} field, which cannot be a key.")
    if len({served[name].name for name in names}) < len(names) or len(names) > MOST_KEY_FIELDS:
        raise UsageError.of("bad_request", f"A key has 1 to {MOST_KEY_FIELDS} fields, each named once.")
    return [served[name] for name in names]


def _check_complete(warehouse: Warehouse, dataset: Dataset, sources: Sequence[str], revisions: Revisions) -> None:
    for revision in (each for source in sources for each in revisions.of(source)):
        if revision.state == NEW and revisions.last(revision.source, revision.file) == revision:
            message = (
                f"{revision.file} is not loaded, so {dataset.id} lacks its rows. Load it, or dismiss its batch (see"
                " `rowcall batches`)."
            )
            raise RowcallError.of("publication_incomplete", message)
    if warehouse.frame(sa.select(OUTCOMES.c.mapping).where(OUTCOMES.c.dataset == dataset.id).limit(1)).is_empty():
        message = (
            f"Nothing has been loaded into {dataset.id}, so its key cannot be checked. Run `rowcall ingest` first."
        )
        raise RowcallError.of("publication_incomplete", message)


def check_key(store: RecordStore, key: Sequence[Field], records: sa.Subquery, advice: str) -> None:
    """Raises unless each record has all of the key, and no two share it."""
    if not key or {each.name for each in key} == set(store.dataset.natural_key.fields):
        return
    parts, names = [records.c[each.column] for each in key], ", ".join(each.name for each in key)
    count = sa.func.count().label("found")
    if blank := store.warehouse.value(sa.select(count).where(sa.or_(*(each.is_(None) for each in parts)))):
        message = f"The key [{names}] is blank in {blank:,} of the records. {advice}"
        raise RowcallError.of("source_record_key_missing", message)
    repeats = sa.select(*parts).group_by(*parts).having(sa.func.count() > 1).subquery()
    if repeated := store.warehouse.value(sa.select(count).select_from(repeats)):
        message = f"The key [{names}] is not unique: several records share {repeated:,} of its values. {advice}"
        raise RowcallError.of("source_record_key_not_unique", message)


def withdraw(warehouse: Warehouse, dataset: str) -> list[ReadContract]:
    """End every version, so that the dataset may be removed."""
    versions = [each for each in publications.published(warehouse).get(dataset, []) if not each.is_withdrawn]
    if not versions:
        raise UsageError.of("not_found", f"`{dataset}` has no read contract to withdraw.")
    for each in versions:
        publications.save(
            warehouse, replace(each, superseded_at=each.superseded_at or datetime.now(UTC), is_withdrawn=True)
        )
    return versions
