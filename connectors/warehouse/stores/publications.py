"""The read contracts that have been published."""

import json
from dataclasses import fields

import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema.tables import READ_CONTRACTS
from rowcall.contracts.columns.values import dump_json, load_json
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.read_contracts import ReadContract


def published(warehouse: Warehouse) -> dict[str, list[ReadContract]]:
    """Each dataset's versions, oldest first."""
    found: dict[str, list[ReadContract]] = {}
    for row in warehouse.frame(sa.select(READ_CONTRACTS)).sort("dataset", "version").to_dicts():
        row |= {name: json.loads(row[name]) for name in ("key", "successors")}
        row["fields"] = list(map(Field.model_validate, load_json(row["fields"])))
        found.setdefault(row["dataset"], []).append(ReadContract(**row))
    return found


def save(warehouse: Warehouse, contract: ReadContract) -> None:
    row = {each.name: getattr(contract, each.name) for each in fields(contract)}
    row |= {name: json.dumps(row[name]) for name in ("key", "successors")}
    row["fields"] = dump_json([each.model_dump(by_alias=True, exclude_defaults=True) for each in contract.fields])
    is_own = (READ_CONTRACTS.c.dataset == contract.dataset) & (READ_CONTRACTS.c.version == contract.version)
    warehouse.execute(READ_CONTRACTS.delete().where(is_own))
    warehouse.execute(READ_CONTRACTS.insert().values(row))
