"""Read: a dataset's records through one version of its read contract, or a reason why not."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import chain

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.engines.base import Condition, Warehouse
from rowcall.connectors.warehouse.schema import frozen
from rowcall.connectors.warehouse.schema.sqltypes import by_code_point, schema_of
from rowcall.connectors.warehouse.schema.tables import BATCHES
from rowcall.connectors.warehouse.stores import batch_log, publications, registry
from rowcall.connectors.warehouse.stores.history import AsOf, records_as_of
from rowcall.connectors.warehouse.stores.records import RecordStore, store_of
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.contracts.evolution import type_name
from rowcall.contracts.read_contracts import ReadContract
from rowcall.contracts.types import conversion
from rowcall.tasks.read_contracts.publish import check_key

log = logging.getLogger("rowcall")


@dataclass(frozen=True)
class Request:
    dataset: str
    version: int | None
    allow_stale: bool
    as_of: date | str | None


@dataclass(frozen=True)
class Served:
    contract: ReadContract
    frames: Iterator[pl.DataFrame]
    """At least one, so that an empty result has its columns."""


def find_contract(warehouse: Warehouse, name: str, version: int | None) -> ReadContract:
    versions = [each for each in publications.published(warehouse).get(name, []) if not each.is_withdrawn]
    if not versions:
        raise UsageError.of("not_found", f"`{name}` has no active read contract. Run `rowcall publish {name}`.")
    for each in versions:
        if each.version == version or (version is None and each.is_active):
            return each
    raise UsageError.of("not_found", f"`{name}` has no version {version}. The active one is {versions[-1].version}.")


def serve(warehouse: Warehouse, request: Request, timezone: str, declared: Dataset | None) -> Served:
    contract = find_contract(warehouse, name := request.dataset, request.version)
    if not contract.is_active:
        _report_stale(contract, find_contract(warehouse, name, None), request.allow_stale)
    store = store_of(warehouse, _with_restrictions(registry.registered(warehouse)[name], declared))
    records = records_as_of(store, _point(warehouse, request.as_of, timezone))
    _check_values(store, contract, records)
    key = list(filter(None, (contract.successor(each, store.dataset) for each in contract.key_fields)))
    if len(key) == len(contract.key):
        check_key(store, key, records, "Correct the records, or publish with another `--key`.")
    order = [records.c[each.column] for each in key] or [records.c["_order"], records.c.natural_key]
    query = sa.select(*frozen.frozen_columns(contract, store.dataset, records.c.__getitem__)).select_from(records)
    # By the key as it is served: numbers that are stored as strings now keep their order.
    served_key = [query.selected_columns[each.column] for each in contract.key_fields]
    query = query.order_by(*by_code_point([*served_key, *order]))
    return Served(contract, chain([pl.DataFrame(schema=schema_of(query.selected_columns))], warehouse.frames(query)))


def _with_restrictions(registered: Dataset, declared: Dataset | None) -> Dataset:
    """A restriction holds from the moment it is written, not from the next run."""
    hidden = {
        name
        for each in (declared or registered).fields
        if each.is_restricted
        for name in (each.name, each.renamed_from)
    }
    fields = [
        each.model_copy(update={"sensitivity": "restricted"}) if each.name in hidden else each
        for each in registered.fields
    ]
    return registered.model_copy(update={"fields": fields})


def _report_stale(contract: ReadContract, active: ReadContract, is_allowed: bool) -> None:
    message = f"Version {contract.version} of {contract.dataset} is stale: the active one is {active.version}."
    if not is_allowed:
        raise RowcallError.of("read_contract_stale", f"{message} Move to it, or read this one with `--allow-stale`.")
    log.warning("%s", message)


def _point(warehouse: Warehouse, as_of: date | str | None, timezone: str) -> AsOf:
    if as_of is None:
        return None
    as_of = as_of if isinstance(as_of, str) else as_of.isoformat()
    moment: AsOf = conversion.literal(as_of, Field(name="as_of", type="timestamp"), timezone).values.item()
    # Eight digits may be the start of a batch's id, or else a date.
    with suppress(*[UsageError] * (moment is not None)):
        if re.fullmatch(r"[0-9a-f]{8}[-0-9a-f]*", as_of.strip().lower()):
            is_named = BATCHES.c.batch_id == batch_log.full_id(warehouse, as_of)
            return int(warehouse.value(sa.select(BATCHES.c.number).where(is_named)))
    if moment is None:
        message = "`--as-of` takes a batch's id, or its first 8 characters, or a time such as 2026-03-01T12:00:00Z."
        raise UsageError.of("bad_request", message)
    return moment


def _check_values(store: RecordStore, contract: ReadContract, records: sa.Subquery) -> None:
    """A value that the frozen shape cannot hold stops the read before its first row."""
    row_errors: dict[str, Condition] = {}
    for field in contract.fields:
        if (today := contract.served_from(field, store.dataset)) is None:
            log.warning("`%s` has been removed or restricted since, so it is served as null", field.name)
            continue
        value = records.c[today.column]
        if (fits := frozen.holds(field, today, value)) is not None:
            row_errors[f"`{field.name}` is {type_name(field)}, too narrow for"] = ~fits
        if field.required and not (today.required or today in store.dataset.key_fields):
            row_errors[f"`{field.name}` is never null, but is so in"] = value.is_(None)
    for cause, condition in row_errors.items():
        if count := store.warehouse.value(sa.select(sa.func.count().label("found")).where(condition)):
            advice = f"Run `rowcall publish {contract.dataset}`." if contract.is_active else "Read a newer version."
            message = f"In version {contract.version}, {cause} {count:,} of the records. {advice}"
            raise RowcallError.of("read_contract_outgrown", message)
