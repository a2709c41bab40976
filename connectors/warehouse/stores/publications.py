"""The read contracts that have been published."""

import json
from dataclasses import fields

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.tables import READ_CONTRACTS
from rowcall.contracts.columns.values import dump_json, load_json
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.field import Field


def published(warehouse: Warehouse) -> dict[str, list[ReadContract]]:
    """Every version of each dataset's read contract, oldest first. Withdrawn ones are included."""
    contracts: dict[str, list[ReadContract]] = {}
    for row in warehouse.frame(sa.select(READ_CONTRACTS)).sort("dataset", "version").to_dicts():
        row |= {name: json.loads(row[name]) for name in ("key", "successors")}
        row["fields"] = list(map(Field.model_validate, load_json(row["fields"])))
        contracts.setdefault(row["dataset"], []).append(ReadContract(**row))
    return contracts


def readable_versions(warehouse: Warehouse, dataset: str) -> list[ReadContract]:
    """The versions of one dataset's read contract that are not withdrawn, oldest first."""
    return [contract for contract in published(warehouse).get(dataset, []) if not contract.is_withdrawn]


def save(warehouse: Warehouse, contract: ReadContract) -> None:
    row = {attribute.name: getattr(contract, attribute.name) for attribute in fields(contract)}
    row |= {name: json.dumps(row[name]) for name in ("key", "successors")}
    row["fields"] = dump_json([field.model_dump(by_alias=True, exclude_defaults=True) for field in contract.fields])
    is_same = (READ_CONTRACTS.c.dataset == contract.dataset) & (READ_CONTRACTS.c.version == contract.version)
    warehouse.execute(READ_CONTRACTS.delete().where(is_same))
    warehouse.execute(READ_CONTRACTS.insert().values(row))
