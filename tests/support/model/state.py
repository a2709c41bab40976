"""What a warehouse holds, with no ids: each entity is named by its identifiers."""

import csv
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

import duckdb

from tests.support.model.definitions import DATASETS, ENTITY_FIELDS

UNDECIDED = ("undecided",)


class Record(NamedTuple):
    dataset: str
    key: str
    value: int
    occurred_at: datetime
    entity: tuple[str, ...] | None
    provider: tuple[str, ...] | None


class Version(NamedTuple):
    dataset: str
    key: str
    valid_from: datetime
    valid_to: datetime | None
    value: int | None
    line: int | None
    record_type: str
    entity: tuple[str, ...] | None
    provider: tuple[str, ...] | None


class CsvRow(NamedTuple):
    dataset: str
    key: str
    value: int
    entity: tuple[str, ...] | None
    provider: tuple[str, ...] | None


class State(NamedTuple):
    records: list[Record]
    history: list[Version]
    entities: list[tuple]
    """Each entity's identifiers and fields."""
    csv_rows: list[CsvRow]


def read_state(space, undecided=frozenset()):
    """Reads the outputs. An entity with an `undecided` identifier is left out, and its records get UNDECIDED."""
    with duckdb.connect(space.path / "out/analytics.duckdb", read_only=True) as analytics:
        names = _entity_names(analytics, undecided)

        def rows(kind, suffix, *columns):
            return [
                kind(dataset, *values, _named(entity, names), _named(provider, names))
                for dataset in DATASETS.values()
                for *values, entity, provider in analytics.sql(
                    f"select natural_key, {', '.join(columns)}, legal_entity_id::text,"
                    f" {'provider::text' if dataset == 'visits' else 'null'} from {dataset}{suffix}"
                ).fetchall()
            ]

        records = rows(Record, "", "v", _utc("occurred_at"))
        history = rows(Version, "_history", _utc("_valid_from"), _utc("_valid_to"), "v", "_line", "_record_type")
        described = analytics.sql(f"select legal_entity_id::text, {', '.join(ENTITY_FIELDS)} from legal_entities")
        entities = [(names.get(entity, ()), tuple(fields)) for entity, *fields in described.fetchall()]
    decided = [entity for entity in entities if entity[0] != UNDECIDED]
    return State(records, history, decided, list(_csv_rows(space, names)))


def _named(entity, names):
    return names.get(entity, ("missing", entity)) if entity else None


def _utc(column):
    return f"make_timestamp(epoch_us({column}))"


def _entity_names(analytics, undecided):
    identifiers = defaultdict(list)
    query = "select legal_entity_id::text, id_type || ':' || id_number from legal_entity_identifications"
    for entity, identifier in analytics.sql(query).fetchall():
        identifiers[entity].append(identifier)
    return {
        entity: tuple(sorted(own)) if undecided.isdisjoint(own) else UNDECIDED for entity, own in identifiers.items()
    }


def _csv_rows(space, names):
    for dataset in DATASETS.values():
        _, *rows = csv.reader((space.path / f"out/{dataset}.csv").read_text().splitlines())
        assert rows == sorted(rows), f"{dataset}.csv is not sorted by key"
        for key, value, entity, *provider in rows:
            yield CsvRow(dataset, key, int(value), _named(entity, names), _named("".join(provider), names))
