"""The registry: every version that each dataset, mapping, adapter and agent has had in this warehouse."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.tables import DEFINITIONS
from rowcall.contracts.columns.values import dump_json, load_json
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.digests import digest
from rowcall.contracts.workspace.loading import Definitions

DATASET, MAPPING, ADAPTER = "dataset", "mapping", "adapter"
_COLUMNS = DEFINITIONS.c


class Entry(NamedTuple):
    """One definition as the registry keeps it, with its content as JSON and a digest of that."""

    kind: str
    id: str
    dataset: str
    digest: str
    definition: str


def entry_of(dataset: Dataset) -> Entry:
    content = dataset.model_dump(by_alias=True, exclude_defaults=True, exclude={"adapters"})
    return Entry(DATASET, dataset.id, dataset.id, digest(content), dump_json(content))


def declared(definitions: Definitions) -> Iterator[Entry]:
    """An entry for each definition in the workspace's files."""
    yield from map(entry_of, definitions.tables.values())
    for name, dataset in definitions.served.items():
        for adapter in dataset.adapters:
            content = adapter.model_dump(by_alias=True, exclude_defaults=True)
            yield Entry(ADAPTER, f"{name}/{adapter.name(name)}", name, digest(content), dump_json(content))
    for name, agent in definitions.agents.items():
        yield Entry("agent", name, "", digest(agent.behaviour), dump_json(agent.behaviour))
    for name, mapping in definitions.mappings.items():
        content = mapping.declared.model_dump(by_alias=True, exclude_defaults=True, exclude={"tests"})
        content["templates"] = {template.label: template.source for template in mapping.templates}
        content |= {"looked_up": mapping.looked_up()} if mapping.lookups else {}
        yield Entry(MAPPING, name, mapping.dataset.id, mapping.checksum, dump_json(content))


def newest(warehouse: Warehouse) -> dict[tuple[str, str], dict[str, Any]]:
    """The newest registered version's number and digest for each definition, by kind and id."""
    query = sa.select(_COLUMNS.kind, _COLUMNS.id, _COLUMNS.version, _COLUMNS.digest).order_by(_COLUMNS.version)
    return {(row["kind"], row["id"]): row for row in warehouse.rows(query)}


def registered(warehouse: Warehouse) -> dict[str, Dataset]:
    """Each dataset as it was last registered, which is how its tables are laid out."""
    query = sa.select(_COLUMNS.id, _COLUMNS.definition).where(_COLUMNS.kind == DATASET).order_by(_COLUMNS.version)
    texts = dict(warehouse.frame(query).iter_rows())
    return {name: Dataset.model_validate(load_json(texts[name])) for name in sorted(texts)}


def add(warehouse: Warehouse, entries: Sequence[Entry]) -> None:
    """Registers each entry as the next version of its definition."""
    known = newest(warehouse)
    versions = [known.get((entry.kind, entry.id), {}).get("version", 0) + 1 for entry in entries]
    if entries:
        rows = pl.DataFrame(entries).with_columns(version=pl.Series(versions))
        warehouse.append(DEFINITIONS, rows, registered_at=datetime.now(UTC))


def history(warehouse: Warehouse, name: str | None) -> list[dict[str, Any]]:
    """Every registered version: of all definitions, or of those that have this id or belong to this dataset."""
    is_chosen = sa.true() if name is None else (_COLUMNS.id == name) | (_COLUMNS.dataset == name)
    rows = warehouse.frame(sa.select(DEFINITIONS).where(is_chosen)).sort("kind", "id", "version").to_dicts()
    return [row | {"definition": load_json(row["definition"])} for row in rows]


def used_by(warehouse: Warehouse, mappings: Sequence[str], datasets: Sequence[Dataset]) -> list[dict[str, Any]]:
    """The newest versions of these mappings and datasets and of their enabled adapters, for a batch's report."""
    known = newest(warehouse)
    names = [(MAPPING, name) for name in mappings]
    for dataset in datasets:
        names.append((DATASET, dataset.id))
        enabled = [adapter.name(dataset.id) for adapter in dataset.adapters if adapter.enabled]
        names += [(ADAPTER, f"{dataset.id}/{name}") for name in enabled]
    return [known[name] for name in names]
